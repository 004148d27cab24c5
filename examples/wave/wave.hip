// A damped wave, sampled once by each thread. docs/toolchain.md has the commands that build it.
// These lines stand for <hip/hip_runtime.h>, which calls the same routines, so that clang alone is enough.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
extern "C" __device__ __SIZE_TYPE__ __ockl_get_global_id(unsigned axis);
extern "C" __device__ float __ocml_exp_f32(float);
extern "C" __device__ float __ocml_sin_f32(float);

static __device__ float damped(float t, float rate) {
    return __ocml_exp_f32(-rate * t) * __ocml_sin_f32(t);
}

extern "C" __global__ void wave(float *__restrict__ out, float rate) {
    auto i = __ockl_get_global_id(0);
    out[i] = damped(0.125f * i, rate);
}
