"""What kernels compute. Each runs optimised and under -G, where every intrinsic is a call."""

import numpy as np
import pytest

from cuda_clinic.emulator import Argument, Device, Unsupported
from tests.emulator.support import Empty, Launched, ints, load, pointer, upload, zeros

both_builds = pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
T = np.arange(64)


@both_builds
def test_three_dimensional_indices(debug):
    source = """KERNEL(int* out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[block * 30 + thread] = block * 30 + thread;
    }"""
    assert (Launched(source, (2, 3, 4), (5, 3, 2), debug=debug, out=Empty(720)).clean()["out"] == ints(720)).all()


@both_builds
def test_divergent_loops_reconverge(debug):
    source = """KERNEL(int* steps, unsigned* active) {
        int n = threadIdx.x + 1, count = 0;
        while (n != 1) { if (n % 2 == 0) { n /= 2; count++; continue; } n = 3 * n + 1; if (++count > 90) break; }
        steps[threadIdx.x] = count;
        active[threadIdx.x] = __activemask();
    }"""

    def steps(n):
        count = 0
        while n != 1:
            odd, n, count = n % 2, 3 * n + 1 if n % 2 else n // 2, count + 1
            if odd and count > 90:
                break
        return count

    run = Launched(source, 1, 64, debug=debug, steps=Empty(64), active=Empty(64, np.uint32)).clean()
    assert run["steps"].tolist() == [steps(n) for n in range(1, 65)]
    assert set(run["active"].tolist()) == {0xFFFFFFFF}


def test_a_grid_of_several_waves():
    source = """KERNEL(const int* x, int* out) {
        __shared__ int tile[256];
        tile[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
        __syncthreads();
        out[blockIdx.x * 256 + threadIdx.x] = tile[255 - threadIdx.x];
    }"""
    run = Launched(source, 300, 256, x=ints(76800), out=Empty(76800)).clean()
    assert (run["out"] == ints(76800).reshape(300, 256)[:, ::-1].ravel()).all()


@both_builds
def test_recursion_function_pointers_and_switches(debug):
    source = """
    __device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    __device__ int twice(int n) { return 2 * n; }
    __device__ int (*table[2])(int) = {fib, twice};
    KERNEL(int* out) {
        int t = threadIdx.x, v = table[t % 2](t % 9);
        switch (t % 8) { case 0: v += 7; break; case 1: v *= 3; case 2: v -= 1; break; case 5: v = 0; break; }
        out[t] = v;
    }"""
    base = np.where(T % 2, 2 * (T % 9), np.array([0, 1, 1, 2, 3, 5, 8, 13, 21])[T % 9])
    expected = np.select([case == T % 8 for case in (0, 1, 2, 5)], [base + 7, 3 * base - 1, base - 1, 0], base)
    assert (Launched(source, 1, 64, debug=debug, out=Empty(64)).clean()["out"] == expected).all()


def test_jump_table_and_guarded_instruction():
    source = r"""KERNEL(int* out) {
        int v;
        asm volatile("{ .reg .pred p; T: .branchtargets A, B, C; brx.idx %1, T;\n"
            "A: mov.u32 %0, 10; bra E; B: mov.u32 %0, 20; bra E; C: mov.u32 %0, 30;\n"
            "E: setp.lt.u32 p, %2, 8; @!p add.s32 %0, %0, 1; }" : "=r"(v) : "r"(threadIdx.x % 3), "r"(threadIdx.x));
        out[threadIdx.x] = v;
    }"""
    assert (Launched(source, 1, 64, out=Empty(64)).clean()["out"] == 10 * (T % 3 + 1) + (T >= 8)).all()


@both_builds
def test_structs_by_value_in_and_out(debug):
    source = """
    struct S { char tag; double weight; int items[4]; };
    __device__ __noinline__ S bump(S s, int i) { s.items[i] += s.tag; return s; }
    KERNEL(S s, double* out) {
        S r = bump(s, threadIdx.x % 4);
        out[threadIdx.x] = r.items[threadIdx.x % 3] * r.weight;
    }"""
    s = np.array([(5, 0.5, [1, 2, 3, 4])], np.dtype([("t", "i1"), ("w", "f8"), ("i", "i4", 4)], align=True))
    run = Launched(source, 1, 64, debug=debug, s=Argument(s.tobytes()), out=Empty(64, np.float64)).clean()
    assert (run["out"] == (T % 3 + 1 + 5 * (T % 3 == T % 4)) * 0.5).all()


@both_builds
def test_one_generic_pointer_into_every_space(debug):
    source = """
    __constant__ int fixed[2] = {40, 41};
    __device__ __noinline__ int second(const int* p) { return p[1] + 100 * __isShared(p); }
    KERNEL(const int* x, int* out) {
        __shared__ int tile[2];
        int own[2] = {0, 1000 + (int)threadIdx.x};
        if (threadIdx.x == 0) tile[1] = 21;
        __syncthreads();
        const int* choices[4] = {x, tile, own, fixed};
        out[blockIdx.x * 32 + threadIdx.x] = second(choices[threadIdx.x % 4]);
    }"""
    run = Launched(source, 2, 32, debug=debug, x=ints(2), out=Empty(64)).clean()
    assert (run["out"] == np.choose(T % 4, [1, 121, 1000 + T % 32, 41])).all()


def test_vectors_and_signed_bytes():
    source = """KERNEL(const char4* x, int4* out) {
        char4 c = x[threadIdx.x];
        out[threadIdx.x] = make_int4(c.w, c.z, c.y, c.x);
    }"""
    x = np.arange(-64, 64, dtype=np.int8)
    assert (Launched(source, x=x, out=Empty(128)).clean()["out"] == x.reshape(-1, 4)[:, ::-1].ravel()).all()


ATOMICS = {
    "atomicAdd(p, v)": lambda old, v: (old + v) % 2**32,
    "atomicSub(p, v)": lambda old, v: (old - v) % 2**32,
    "atomicMin(p, v)": min,
    "atomicMax(p, v)": max,
    "atomicAnd(p, ~v)": lambda old, v: old & ~v,
    "atomicOr(p, v)": lambda old, v: old | v,
    "atomicXor(p, v)": lambda old, v: old ^ v,
    "atomicExch(p, v)": lambda old, v: v,
    "atomicInc(p, v)": lambda old, v: 0 if old >= v else old + 1,
    "atomicDec(p, v)": lambda old, v: v if old == 0 or old > v else old - 1,
    "atomicCAS(p, v, v ^ 5)": lambda old, v: v ^ 5 if old == v else old,
}


@pytest.mark.parametrize("cells", [2, 100])
@pytest.mark.parametrize("call", ATOMICS)
def test_atomics_match_one_thread_at_a_time(call, cells):
    source = f"""KERNEL(unsigned* cells, const int* which, const unsigned* values, unsigned* found) {{
        unsigned *p = cells + which[threadIdx.x], v = values[threadIdx.x];
        found[threadIdx.x] = {call};
    }}"""
    random = np.random.default_rng(cells)
    start, values = (random.integers(0, 8, count).astype(np.uint32) for count in (cells, 256))
    which = random.integers(0, cells, 256).astype(np.int32)
    run = Launched(source, 1, 256, cells=start, which=which, values=values, found=Empty(256, np.uint32)).clean()
    memory, found = start.tolist(), []
    for cell, value in zip(which.tolist(), values.tolist(), strict=True):
        found.append(memory[cell])
        memory[cell] = ATOMICS[call](memory[cell], value)
    assert (run["cells"].tolist(), run["found"].tolist()) == (memory, found)


def test_float_atomics_round_each_addition():
    source = """#include <cuda_fp16.h>
    KERNEL(float* f, double* d, __half* h) { atomicAdd(f, 1.0f); atomicAdd(d, 0.5); atomicAdd(h, __float2half(1)); }"""
    run = Launched(source, f=np.float32([2**24 - 8]), d=np.float64([1]), h=np.float16([2040])).clean()
    assert (run["f"][0], run["d"][0], run["h"][0]) == (2**24, 17, 2048)


LANE, BASE = T % 32, T // 32 * 32
WARP_WIDE = {
    "__shfl_sync(~0u, t, 3)": BASE + 3,
    "__shfl_sync(~0u, t, 9, 8)": T // 8 * 8 + 1,
    "__shfl_up_sync(~0u, t, 2, 16)": np.where(T % 16 < 2, T, T - 2),
    "__shfl_down_sync(~0u, t, 5)": np.where(LANE > 26, T, T + 5),
    "__shfl_xor_sync(~0u, t, 6)": T ^ 6,
    "__shfl_xor_sync(~0u, (long long)t << 32, 1) >> 32": T ^ 1,
    "__ballot_sync(~0u, t % 32 < 3 + t / 32)": np.where(T < 32, 7, 15),
    "__any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t < 50)": np.where(T < 32, 2, 1),
    "__match_any_sync(~0u, t / 2) >> (t % 32 / 2 * 2)": np.full(64, 3),
    "__reduce_add_sync(~0u, t)": np.where(T < 32, 496, 1520),
    "__reduce_min_sync(t % 32 < 16 ? 0xffffu : 0xffff0000u, -t)": -(T // 16 * 16 + 15),
    "__syncthreads_count(t % 3 == 0) + 100 * __syncthreads_and(t) + 1000 * __syncthreads_or(t)": np.full(64, 1022),
}


@both_builds
@pytest.mark.parametrize("expression", WARP_WIDE)
def test_collective(expression, debug):
    source = f"KERNEL(int* out) {{ int t = threadIdx.x; out[blockIdx.x * 64 + t] = {expression}; }}"
    run = Launched(source, 2, 64, debug=debug, out=Empty(128)).clean()
    assert run["out"].tolist() == WARP_WIDE[expression].tolist() * 2


def test_lanes_meet_from_different_branches():
    source = """KERNEL(int* a, int* b) {
        int t = threadIdx.x;
        if (t % 2) a[t] = __shfl_xor_sync(~0u, t, 1);
        else b[t] = __shfl_xor_sync(~0u, 100 + t, 1);
    }"""
    run = Launched(source, a=zeros(32), b=zeros(32)).clean()
    assert (run["a"] + run["b"]).tolist() == [99 + t if t % 2 else t + 1 for t in range(32)]


def test_named_barriers_hand_over_between_warps():
    source = """KERNEL(int* out) {
        __shared__ int tile[32];
        int t = threadIdx.x;
        if (t < 32) { asm volatile("bar.sync 1, 64;" ::: "memory"); out[t] = tile[t]; }
        else if (t < 64) { tile[t - 32] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
        __syncthreads();
    }"""
    assert (Launched(source, 1, 96, out=Empty(32)).clean()["out"] == ints(32) + 32).all()


COOPERATIVE = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
KERNEL(int* sums, int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    auto grid = cg::this_grid();
    int sum = cg::reduce(tile, (float)grid.thread_rank(), cg::plus<float>());
    if (tile.thread_rank() == 0) sums[grid.thread_rank() / 16] = sum;
    grid.sync();  // here
    if (threadIdx.x % 4 == 0)
        out[grid.thread_rank() / 4] = sums[7 - grid.thread_rank() / 16] + cg::coalesced_threads().size();
}"""


def test_cooperative_groups():
    run = Launched(COOPERATIVE, 2, 64, options={"cooperative": True}, sums=Empty(8), out=Empty(32)).clean()
    assert (run["out"] == ints(128).reshape(8, 16).sum(axis=1)[::-1].repeat(4) + 8).all()


def test_a_grid_barrier_needs_a_cooperative_launch():
    assert "cooperative launch" in Launched(COOPERATIVE, 2, 64, sums=Empty(8), out=Empty(32)).only("crash").message


@both_builds
def test_spin_lock_within_a_warp_and_across_blocks(debug):
    source = """KERNEL(int* lock, int* total) {
        while (atomicCAS(lock, 0, 1)) {}
        __threadfence();
        *total += threadIdx.x;
        __threadfence();
        atomicExch(lock, 0);
    }"""
    assert Launched(source, 3, 40, debug=debug, lock=zeros(1), total=zeros(1)).clean()["total"][0] == 3 * 780


def test_the_first_block_can_wait_for_the_last():
    source = """KERNEL(volatile int* flag, int* data, int* out) {
        if (threadIdx.x) return;
        if (blockIdx.x == 0) { while (!*flag) {} __threadfence(); *out = *data; }
        if (blockIdx.x == gridDim.x - 1) { *data = 7; __threadfence(); *flag = 1; }
    }"""
    assert Launched(source, 200, 256, flag=zeros(1), data=Empty(1), out=Empty(1)).clean()["out"][0] == 7


def test_a_delay_by_the_clock_ends():
    source = "KERNEL(int* out) { long long start = clock64(); while (clock64() - start < 2000000000) {} *out = 1; }"
    assert Launched(source, 1, 1, out=Empty(1)).clean()["out"][0] == 1


@both_builds
def test_printf(debug, capsys):
    Launched(
        'KERNEL() { printf("%d %s %.1f\\n", threadIdx.x, threadIdx.x ? "b" : "a", 0.5); }', 1, 2, debug=debug
    ).clean()
    assert capsys.readouterr().out == "0 a 0.5\n1 b 0.5\n"


def test_a_failed_assertion_is_sticky():
    run = Launched("KERNEL(int* x) {\n assert(threadIdx.x < 30);  // here\n x[threadIdx.x] = 1; }", x=zeros(32))
    finding = run.only("crash")
    assert (finding.details, finding.who) == (["`threadIdx.x < 30` is false."], "thread 30 of block 0, and 1 other")
    again = Launched("KERNEL(int* x) { *x = 1; }", 1, 1, device=run.device, x=zeros(1))
    assert (again.fault, again["x"][0]) == ("cudaErrorAssert", 0)


def test_malloc_and_free_in_a_kernel():
    source = """KERNEL(int* out, int n) {
        for (int round = 0; round < 2; round++) {
            volatile int* own = (int*)malloc(4 * n);
            for (int i = 0; i < n; i++) own[i] = threadIdx.x + i;
            out[threadIdx.x] = own[n - 1];
            free((void*)own);
        }
    }"""
    run = Launched(source, out=Empty(32), n=3).clean()
    assert (run["out"] == ints(32) + 2).all()
    assert run.device.memory.used == 128


def test_module_variables_keep_their_values_between_launches():
    device = Device()
    module = load(device, "__device__ int count = 5; __device__ int* at = &count; KERNEL() { atomicAdd(at, 1); }")
    for _ in range(2):
        device.launch(module.kernels["k"], (1, 1, 1), (10, 1, 1), [])
    assert module.variables["count"].data.view(np.int32)[0] == 25


@pytest.mark.parametrize("space", ["managed", "pinned"])
def test_host_and_kernel_share_managed_and_pinned_memory(space):
    device = Device()
    x = upload(device, Empty(32), space=space)
    x.data.view(np.int32)[:] = ints(32)
    run = Launched("KERNEL(int* x) { if (x[threadIdx.x] % 2) x[threadIdx.x] = 0; }", device=device, x=x).clean()
    assert x.data.ctypes.data == x.address
    assert (run["x"] == ints(32) * (1 - ints(32) % 2)).all()


def test_an_unknown_instruction_is_refused_only_when_reached():
    source = 'KERNEL(int* x, int n) { *x = 1; if (n)\n asm volatile("cp.async.bulk.commit_group;"); }'
    assert Launched(source, 1, 1, x=zeros(1), n=0).clean()["x"][0] == 1
    device = Device()
    with pytest.raises(Unsupported, match=r"`cp\.async\.bulk\.commit_group`"):
        Launched(source, 1, 1, device=device, x=zeros(1), n=1)
    assert [(each.kind, each.line) for each in device.findings] == [("unsupported", 2)]


def test_legacy_follows_host_pointers_and_checks_nothing():
    host = ints(32)
    source = "KERNEL(int* host, int* x, int* sum) { host[threadIdx.x] += x[threadIdx.x]; *sum += 1; }"
    run = Launched(source, device=Device(legacy=True), host=pointer(host.ctypes.data), x=ints(32), sum=Empty(1)).clean()
    assert (host == 2 * ints(32)).all()
    assert run.allocations["x"].data.ctypes.data == run.allocations["x"].address


def test_legacy_survives_a_null_pointer():
    run = Launched("KERNEL(int* x) { *x = 1; }  // here", device=Device(legacy=True), x=0)
    assert run.only("crash").headline == "the kernel crashed"
