// A damped wave, sampled once by each work-item. docs/toolchain.md has the commands that build it.
static float damped(float t, float rate) {
    return exp(-rate * t) * sin(t);
}

kernel void wave(global float *restrict out, float rate) {
    size_t i = get_global_id(0);
    out[i] = damped(0.125f * i, rate);
}
