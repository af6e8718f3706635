"""NaNs and overflows that spoil a result, and those that do not."""

import functools
import re

import numpy as np
import pytest

from cuda_clinic.emulator import Argument, Device
from cuda_clinic.emulator.signature import Program
from tests.emulator.support import Launched, dim3, pointer, upload, zeros

# `v` is -160, -150, ... 150, and is 0 in thread 16.
HEAD = 'extern "C" __global__ void {}(const float* x, float* y, int n) {{ int t = threadIdx.x; float v = x[t];\n{} }}\n'
PRELUDE = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
__device__ __noinline__ float root(float v) { return sqrtf(v); }  // in root
__device__ __noinline__ float twice(float v) { return 2 * v; }
__device__ float total(float v) { for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d); return v; }
"""
# Name: the body, with `// here` on the line that makes it; the first thread that does; words of the finding.
SPOILT = {
    "zero_by_zero": ("float s = 0; for (int j = 0; j < n; j++) { float d = x[j] - v;\n s += d / fabsf(d);  // here\n"
                     "} y[t] = s;", 0, "computes 0 / 0, and gets NaN.\nSo NaN is stored in `y[0]`"),
    "by_zero": ("y[t] = 5 / v;  // here\n", 16, "a division by zero"),
    "negative_root": ("y[t] = sqrtf(v) + 1;  // here\n", 0, "takes the square root of -160"),
    "inverse_distance": ("float r = rsqrtf(v * v);  // here\n y[t] = v * r;", 16, "So NaN is stored in `y[16]`"),
    "product": ("float p = 1;\n for (int j = 0; j < n; j++) p *= fabsf(v);  // here\n y[t] = p;", 0,
                "`float` is about"),
    "softmax": ("float e = expf(v);  // here\n y[t] = e / total(e);", None, "calls `expf`"),
    "softplus": ("y[t] = logf(1 + __expf(v));  // here\n", 25, "an infinity is stored"),
    "double_exp": ("y[t] = exp(10.0 * v) * 1e-300 * 1e-300 * 1e-300;  // here\n", 24, "calls `exp`"),
    "log_of_zero": ("y[t] = -logf(fabsf(v));  // here\n", 16, "calls `logf`"),
    "log_of_negative": ("y[t] = logf(v + 5);  // here\n", 0, "NaN is stored"),
    "entropy": ("float p = fabsf(v);\n y[t] = p * log2(double(p));  // here\n", 16, "NaN is stored"),
    "power_of_negative": ("y[t] = powf(v, 0.3f);  // here\n", 0, "calls `powf`"),
    "arc_cosine": ("y[t] = acosf(v / 155);  // here\n", 0, "calls `acosf`"),
    "half_squares": ("__half s = 0.f;\n for (int j = 0; j < n; j++) s += __half(x[j]) * __half(x[j]);  // here\n"
                     "y[t] = v / sqrtf(float(s) / n);", 0, "65,504.\nDividing by it gives 0"),
    "to_half": ("((__half*)y)[t] = __float2half(v * 420);  // here\n", 0, "converts -67200"),
    "half_pairs": ("__half2 h = __float2half2_rn(2 * v);\n ((__half2*)y)[t] = h * h;  // here\n", 0, "65,504"),
    "bfloat": ("__nv_bfloat16 b = v * 1e18f;\n y[t] = b * b;  // here\n", 0, "an infinity is stored"),
    "norm_in_float": ("float big = v * 1e20f, s = big * big + 1;  // here\n y[t] = big * rsqrtf(s);", 0,
                      "looks ordinary"),
    "to_integer": ("float q = v / v;  // here\n ((int*)y)[t] = int(q * 255) + 1;", 16, "converted to an integer"),
    "through_shared": ("__shared__ float s[32];\n s[t] = v / v;  // here\n __syncthreads(); y[t] = s[31 - t];", 16,
                       "`y[15]`"),
    "through_local": ("float a[32]; for (int j = 0; j < n; j++)\n a[j] = 1 / x[j];  // here\n y[t] = a[t];", 0,
                      "`y[16]`"),
    "through_a_call": ("float q = v / v;  // here\n y[t] = twice(q);", 16, "`y[16]`"),
    "into_an_atomic": ("float q = v / v;  // here\n atomicAdd(y, q);", 16, "`y[0]`"),
    "by_an_atomic": ("atomicAdd((__half*)y, __half(v * v));  // here\n", 0, "65,504"),
    "in_a_vector": ("float q = v / v;  // here\n ((float2*)y)[t] = make_float2(v, q);", 16, "`y[33]`"),
}  # fmt: skip
HARMLESS = {
    "sigmoid": "y[t] = 1 / (1 + expf(-v));",
    "fast_silu": "y[t] = __fdividef(v, 1 + __expf(-v));",
    "double_sigmoid": "double e = exp(-10.0 * v);\n y[t] = 1 / (1 + e);",
    "half_sigmoid": "y[t] = __half(1.f) / (__half(1.f) + hexp(__half(-v)));",
    "power_sigmoid": "y[t] = 1 / (1 + powf(2.7f, -v));",
    "tanh_by_exp": "y[t] = 1 - 2 / (expf(2 * v) + 1) + tanhf(v) + 1 / coshf(v);",
    "library": "y[t] = erff(v) + erfcf(v) + atan2f(v, v) + hypotf(v * 1e30f, v) * 1e-30f;",
    "more_library": "y[t] = powf(v, 2) + cbrtf(v) + sin(1e9 * v) + pow(v * 1., 4.) + expm1(-1.0 * v * v);",
    "guarded_root": "y[t] = v > 0 ? sqrtf(v) + logf(v) : 0;",
    "guarded_division": "float q = 1 / v; y[t] = v != 0 ? q : 0;",
    "cleaned": "float q = v / v; y[t] = isnan(q) ? 0 : q;",
    "cleaned_integer": "float q = v / v; ((int*)y)[t] = q == q ? int(q) : 0;",
    "clamped": "y[t] = fminf(expf(v), 1e30f) + fmaxf(sqrtf(v), 0);",
    "slabs": "float r = 1 / v; y[t] = fmaxf(-r, r) > 1 ? 1 : 2;",
    "exact_pole": "y[t] = 1 / (1 / v + 1e-9f) + atanf(1 / v) + expf(-1 / (v * v));",
    "repaired_in_memory": "volatile float* out = y; out[t] = v / v; if (v == 0) out[t] = 1;",
    "sentinel": "float b = 3.4e38f; for (int j = 0; j < n; j++) b = fminf(b, b + 3e38f + x[j]); y[t] = b;",
    "half_mask": "((__half*)y)[t] = __float2half(v < 0 ? -1e9f : v);",
    "unused_in_shared": "__shared__ float s[32]; s[t] = 1 / v; __syncthreads(); y[t] = s[t & 15];",
}
MASKS = """#define MINUS_INFINITY __int_as_float(0xff800000)
KERNEL(const float* x, float* y) { int t = threadIdx.x; float v = x[t];
"""


def inputs():
    return np.arange(-160, 160, 10, dtype=np.float32)


SOURCE = PRELUDE + "".join(
    HEAD.format(name, body) for name, body in ({name: each[0] for name, each in SPOILT.items()} | HARMLESS).items()
)
SOURCE += HEAD.format("in_a_callee", "y[t] = root(v);")


@functools.cache
def compiled(debug):
    return Program(SOURCE, debug=debug).module


def findings(name, debug=False):
    device = Device()
    x, y = upload(device, inputs(), "x"), upload(device, zeros(64, np.float32), "y")
    arguments = [pointer(x.address), pointer(y.address), Argument(np.int32(32).tobytes())]
    device.launch(device.load(compiled(debug)).kernels[name], dim3(1), dim3(32), arguments)
    return device.findings


def line_of(marker, after=""):
    return SOURCE.count("\n", 0, re.search(f"{after}.*?{marker}", SOURCE, re.S).end()) + 1


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", SPOILT)
def test_the_first_line_and_thread_are_named(name, debug):
    _, thread, words = SPOILT[name]
    (finding,) = findings(name, debug)
    assert (finding.kind, finding.severity, finding.line) == (
        "non-finite",
        "warning",
        line_of("// here", rf"void {name}\("),
    )
    assert thread is None or finding.who.startswith(f"thread {thread} of")
    assert debug or words in finding.message


def test_a_value_is_followed_out_of_a_function():
    assert [each.line for each in findings("in_a_callee")] == [line_of("// in root")]


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", HARMLESS)
def test_what_spoils_nothing_is_not_reported(name, debug):
    assert findings(name, debug) == []


@pytest.mark.parametrize(
    "body",
    [
        "y[t] = v > 0 ? logf(v) : MINUS_INFINITY;",
        "y[t] = v + (t & 1 ? MINUS_INFINITY : 0);",
        "float s = t > 9 ? MINUS_INFINITY : v; y[t] = expf(s - __shfl_sync(~0u, s, 9));",
        'y[t] = v >= 0 ? sqrtf(v) : nanf("");',
    ],
)
def test_a_mask_is_not_reported(body):
    Launched(MASKS + body + "}", x=inputs(), y=zeros(32, np.float32)).clean()


def test_a_row_that_is_wholly_masked_is():
    body = "float s = v < 900 ? MINUS_INFINITY : v;\n y[t] = s - __shfl_sync(~0u, s, 0);  // here\n}"
    finding = Launched(MASKS + body, x=inputs(), y=zeros(32, np.float32)).only("non-finite", "warning")
    assert "computes -inf - -inf" in finding.message


def test_what_came_with_the_input_is_not_reported():
    x = np.resize(np.array([np.nan, np.inf, 2], np.float32), 32)
    source = "KERNEL(const float* x, float* y) { float v = x[threadIdx.x]; y[threadIdx.x] = logf(v) + expf(v) * v; }"
    Launched(source, x=x, y=zeros(32, np.float32)).clean()


def test_an_error_explains_the_odd_numbers_after_it():
    source = "KERNEL(const float* x, float* y) { y[threadIdx.x] = 1 / x[threadIdx.x + 40]; }  // here"
    Launched(source, x=inputs(), y=zeros(32, np.float32)).only("out-of-bounds")
