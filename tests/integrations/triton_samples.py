"""Triton kernels for test_integrations.py. They are apart because importing them needs Triton."""

import triton
import triton.language as tl


@triton.jit
def softmax(out, x, y, n):
    inside = tl.arange(0, 128) < n
    at = tl.program_id(0) * n + tl.arange(0, 128)
    scores = tl.load(x + at, inside, -float("inf")) * 0.1 + tl.load(y + at, inside, 0.0)
    powers = tl.exp(scores - tl.max(scores, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), inside)


@triton.jit
def matmul(out, x, y, n):
    at = tl.arange(0, 32)[:, None] * n + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(y + at)))


@triton.jit
def multiply_add(out, x, y, n):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at) * tl.load(y + at) + 3.0)


@triton.jit
def scale_to_fp8(out, x, scale):
    at = tl.arange(0, 256)
    tl.store(out + at, (tl.load(x + at) * scale).to(out.dtype.element_ty))


@triton.jit
def cast_to_fp8(out, x, scale):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))
