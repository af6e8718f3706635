"""Registers, the stack and the heap: what a GPU has only so much of."""

import pytest

from cuda_clinic.emulator import Device, Limits
from cuda_clinic.emulator.compile import compile_cuda
from cuda_clinic.emulator.parse import parse
from tests.emulator.support import Launched, load, zeros

HUNGRY = """__constant__ int weights[10];
KERNEL(unsigned* x, int rounds) {
    unsigned held[96];
    _Pragma("unroll") for (int k = 0; k < 96; k++) held[k] = x[k * 1024 + threadIdx.x];
    _Pragma("unroll 1") for (int r = 0; r < rounds; r++)
        _Pragma("unroll") for (int k = 0; k < 96; k++) held[k] = held[k] * weights[r] + held[(k + 1) % 96];
    _Pragma("unroll") for (int k = 0; k < 96; k++) x[k * 1024 + threadIdx.x] = held[k];
}"""
RECURSIVE = """__device__ __noinline__ int down(int n, int* t) {
    volatile int pad[8];
    for (int i = 0; i < 8; i++) pad[i] = n + i;
    if (n == 0) return 0;
    int r = down(n - 1, t);  // here
    t[n & 1] = r;
    return r + pad[n & 7];
}
KERNEL(int* o, int n) { o[2] = down(n, o); }"""


def test_registers_come_from_the_assembler():
    kernel = load(Device(), HUNGRY).kernels["k"]
    resources = kernel.resources()
    assert 96 < resources.registers <= 255 and kernel.may_need_more_than(resources.registers - 1)
    assert (resources.stack, resources.constant) == (0, 40)


def test_a_small_kernel_is_known_to_fit_without_the_assembler():
    kernel = load(Device(), "KERNEL(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= 2; }").kernels["k"]
    assert not kernel.may_need_more_than(64)
    assert kernel.resources().registers <= 16


def test_bare_ptx_has_no_known_resources():
    tree = parse(compile_cuda('extern "C" __global__ void k() {}').ptx)
    assert Device().load(tree).kernels["k"].resources() is None


def test_recursion_overflows_the_stack_as_on_an_h200():
    assert Launched(RECURSIVE, 1, 1, o=zeros(3), n=5).clean()["o"][2] == 30
    run = Launched(RECURSIVE, 1, 1, o=zeros(3), n=20)
    assert "each call of `down` takes" in run.only("crash").message
    assert run.fault == "cudaErrorIllegalAddress"


@pytest.mark.parametrize(
    ("pad", "own", "limit", "deepest"),
    [(1, 0, 1024, 31), (8, 0, 1024, 11), (64, 0, 1024, 1), (400, 0, 1024, -1), (8, 100, 1024, 6), (8, 1000, 1024, -1),
     (1, 0, 4096, 127), (8, 0, 4096, 50), (8, 0, 16384, 203)],
)  # fmt: skip
def test_the_deepest_recursion_is_the_one_measured_on_an_h100(pad, own, limit, deepest):
    locals_of_kernel = f"volatile int own[{own}]; own[n % {own}] = n; o[3] = own[n % {own}];" if own else ""
    source = f"""__device__ __noinline__ int down(int n, int* t) {{
        volatile int pad[{pad}]; for (int i = 0; i < {pad}; i++) pad[i] = n + i;
        if (n == 0) return 0;
        int r = down(n - 1, t); t[n & 1] = r; return r + pad[n % {pad}]; }}
    KERNEL(int* o, int n) {{ {locals_of_kernel} o[2] = down(n, o); }}"""

    def fault(n):
        return Launched(source, 1, 1, device=Device(limits=Limits(stack=limit)), o=zeros(4), n=n).fault

    assert deepest < 0 or fault(deepest) is None
    assert fault(deepest + 1) == "cudaErrorIllegalAddress"


def test_large_frames_without_recursion_get_the_stack_that_they_need():
    source = """__device__ __noinline__ int b(int n) { volatile int pad[900]; pad[n] = n; return pad[n]; }
    __device__ __noinline__ int a(int n) { volatile int pad[900]; pad[n] = b(n); return pad[n]; }
    KERNEL(int* o, int n) { *o = a(n); }"""
    assert Launched(source, 1, 1, o=zeros(1), n=7).clean()["o"][0] == 7


@pytest.mark.parametrize(("heap", "granted"), [(8 << 20, 0), (16 << 20, 0), (128 << 20, 1)])
def test_the_heap_has_a_limit(heap, granted):
    source = (
        "KERNEL(int* o) { volatile int* p = (int*)malloc(16 << 20); *o = p != 0; if (p) p[5] = 3; free((void*)p); }"
    )
    assert Launched(source, 1, 1, device=Device(limits=Limits(heap=heap)), o=zeros(1)).clean()["o"][0] == granted
