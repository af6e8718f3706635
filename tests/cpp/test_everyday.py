"""What course homework and NVIDIA's samples do. One program serves all tests, and its argument chooses the part."""

import json
import subprocess
import sys

import pytest

from cuda_clinic.runner import Cpp, Limits, Runner

pytestmark = pytest.mark.nvcc

PROGRAM = """#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>
#define PART(name) if (!strcmp(words[1], #name))
__global__ void fill(int* x, int value) { x[threadIdx.x] = value; }
__device__ int table[8];
__global__ void follow(int** table) { table[0][1] += 2; }
std::atomic<int> turn;
int hand_over(int to, int until) { turn = to; while (turn < until) std::this_thread::yield(); return 1; }
int attribute(cudaDeviceAttr which) { int value = -1; cudaDeviceGetAttribute(&value, which, 0); return value; }
void library_fill(int* x);
int library_fetch();
int main(int, char** words) {
    int *d_x, *d_y, local[8] = {}, *h_x = local;
    std::vector<int> values(64);
    cudaMalloc(&d_x, 256), cudaMalloc(&d_y, 4);
    PART(capability) printf("%d.%d", attribute(cudaDevAttrComputeCapabilityMajor), attribute(cudaDeviceAttr(76)));
    PART(clusters) printf("%d", attribute(cudaDevAttrClusterLaunch));
    PART(settings) {
        cudaStream_t stream; unsigned flags; cudaFuncCache cache;
        cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), cudaGetDeviceFlags(&flags);
        cudaDeviceSetCacheConfig(cudaFuncCachePreferL1), cudaDeviceGetCacheConfig(&cache);
        cudaStreamCreateWithPriority(&stream, 0, -2), cudaStreamGetPriority(stream, local);
        printf("%d %d %d", flags & cudaDeviceScheduleMask, cache, *local);
    }
    PART(launches) {  // each thread is between its `<<<` and its launch while the other is
        std::thread other([&] { while (turn < 1) std::this_thread::yield(); fill<<<1, 64>>>(d_x, hand_over(2, 3)); });
        fill<<<1, 1>>>(d_y, hand_over(1, 2));
        turn = 3, other.join(), cudaMemcpy(local, d_x + 63, 4, cudaMemcpyDeviceToHost), printf("%d", *local);
    }
    PART(errors) {
        if (cudaSetDevice(5)) std::thread([] { printf("%d ", cudaGetLastError()); }).join();
        printf("%d", cudaGetLastError());
    }
    PART(pinned) {  // large, so that a launch skips it unless the kernel can have its address
        int* pinned;
        cudaMallocHost(&pinned, 1 << 20), pinned[1] = 5, cudaMemcpy(d_x, &pinned, 8, cudaMemcpyHostToDevice);
        fill<<<1, 1>>>(d_y, 1), follow<<<1, 1>>>((int**)d_x), fill<<<1, 1>>>(pinned + 2, 3), cudaDeviceSynchronize();
        printf("%d %d", pinned[1], pinned[2]), cudaFreeHost(pinned);
    }
    PART(openmp) {
        #pragma omp parallel num_threads(2)
        { int* d_part; cudaMalloc(&d_part, 4); fill<<<1, 2>>>(d_part, 1); cudaFree(d_part); }
    }
    PART(library_kernel) library_fill(d_y);
    PART(library_copy) printf("%d", library_fetch());
    PART(input) if (scanf("%d", local) == 1) printf("%d", 2 * *local);
    PART(fault) fill<<<1, 1>>>(local, 1), cudaDeviceSynchronize();
    PART(target) cudaMemcpy(&d_x, local, 32, cudaMemcpyHostToDevice);
    PART(source) cudaMemcpy(d_x, &h_x, 32, cudaMemcpyHostToDevice);
    PART(vector) cudaMemcpy(d_x, &values, 256, cudaMemcpyHostToDevice);
    PART(free) cudaFree(&d_x);
    PART(array) cudaMemcpy(d_x, local, 256, cudaMemcpyHostToDevice);
    PART(symbol) cudaMemcpy(table, local, 32, cudaMemcpyHostToDevice);
    PART(spin) cudaMemset(d_y, 0, 4), cudaMallocHost(&h_x, 4), cudaMemcpyAsync(h_x, d_y, 4, cudaMemcpyDeviceToHost);
    PART(spin) for (;;) turn++;
    PART(timed) std::chrono::steady_clock::now(), fill<<<1, 1>>>(d_x, 1);
    PART(number) cudaMalloc((void**)h_x, 4);
    PART(unset) cudaMalloc((void**)0x12345678, 4);
    cudaFree(d_x), cudaFree(d_y);
}
#line 1 "/usr/include/stands_for_thrust.h"
__global__ void library_kernel(int* x) { x[threadIdx.x] = 0; }
void library_fill(int* x) { library_kernel<<<1, 2>>>(x); }
int library_fetch() {
    struct { int value; long index; } result, *scratch;
    cudaMalloc(&scratch, 16), cudaMemset(&scratch->value, 0, 4), cudaMemset(&scratch->index, 0, 8);
    cudaMemcpy(&result, scratch, 16, cudaMemcpyDeviceToHost), cudaFree(scratch);
    return result.value;
}
"""
OPTIONS = ("-Xcompiler", "-fopenmp")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (file := tmp_path_factory.mktemp("everyday") / "everyday.cu").write_text(PROGRAM)
    return file


@pytest.fixture
def run_part(runner, path):
    return lambda part: runner.run(PROGRAM, "emulator", filename=str(path), arguments=[part], cpp=Cpp(options=OPTIONS))


@pytest.mark.parametrize(
    ("part", "printed"),
    [
        ("capability", "9.0"),
        ("clusters", "0"),
        ("settings", "4 2 -2"),
        ("launches", "1"),
        ("errors", "0 101"),
        ("library_copy", "0"),
        ("pinned", "7 3"),
    ],
)
def test_a_right_part(run_part, part, printed):
    run = run_part(part)
    assert (run.stdout, run.error, run.findings) == (printed, None, ())


def test_a_variable_in_an_openmp_region_has_its_name(run_part):
    assert [finding.headline for finding in run_part("openmp").findings] == [
        "the kernel wrote past the end of `d_part`"
    ]


def test_a_fault_in_a_librarys_kernel_is_on_the_line_that_led_there(run_part):
    (finding,) = run_part("library_kernel").findings
    assert finding.headline == "the kernel wrote past the end of `d_y`"
    assert "PART(library_kernel)" in PROGRAM.splitlines()[finding.line - 1]


def test_memory_whose_free_fails_after_a_fault_is_no_leak(run_part):
    assert [finding.kind for finding in run_part("fault").findings] == ["host-pointer", "unread-error"]


@pytest.mark.parametrize(
    ("part", "kind", "ending"),
    [
        ("target", "host-pointer", "`&d_x` is the address of that variable, not of what it points to."),
        ("source", "out-of-bounds", "`&h_x` is the address of that variable, not of what it points to."),
        ("free", "invalid-free", "`&d_x` is the address of that variable, not of what it points to."),
        ("vector", "out-of-bounds", "Its elements lie elsewhere."),
        ("symbol", "host-pointer", "In host code `table` gives no device address."),
        ("array", "out-of-bounds", "the local array `local` has 32."),
        ("number", "invalid-pointer", "`local[0]`, which is no pointer\nIt needs the address of a pointer variable"),
        ("unset", "invalid-pointer", "0x12345678, where there is no memory.\nIt needs the address of a pointer"),
    ],
)
def test_a_slip_with_an_address_is_explained(run_part, part, kind, ending):
    (finding,) = (each for each in run_part(part).findings if each.kind == kind)
    assert ending in finding.message
    assert ("is a pointer, so" in finding.message) == (part in ("target", "source", "free"))


def test_a_program_that_reads_a_clock_is_told_whose_times_it_measures(run_part):
    assert (run_part("timed").trace.timed, run_part("capability").trace.timed) == (True, False)


def test_a_timeout_in_host_code_says_that_it_is_not_optimised(path):
    with Runner(Limits(seconds=2)) as runner:
        run = runner.run(PROGRAM, "emulator", filename=str(path), arguments=["spin"], cpp=Cpp(options=OPTIONS))
    (finding,) = run.findings  # it had no chance to wait for its copy
    assert finding.kind == "timeout" and "not optimised" in finding.message
    assert "PART(spin) for" in PROGRAM.splitlines()[finding.line - 1]


def test_host_code_that_uses_a_device_variable_by_name_is_warned(runner):
    source = """%%cuda --cpp
    __constant__ float mask[2];
    __device__ int total;
    __managed__ int shared;
    __host__ __device__ int either_side() { return total; }
    __global__ void sum() { total = mask[0] + either_side(); }
    int main() {
        mask[0] = 1;
        mask[1] = shared;
        sum<<<1, 1>>>(), cudaDeviceSynchronize();
        return total;
    }"""
    assert [(each.line, each.related_lines, each.headline) for each in runner.run(source, "emulator").findings] == [
        (8, (9,), "host code writes the `__constant__` variable `mask` directly"),
        (11, (), "host code reads the `__device__` variable `total` directly"),
    ]
    assert runner.run(source, "legacy").findings == ()


def test_a_file_can_be_the_standard_input(path):
    (path.parent / "input.txt").write_text("21")
    command = [sys.executable, "-m", "cuda_clinic", "run", path, *OPTIONS, "--on", "emulator", "--json", "--", "input"]
    with (path.parent / "input.txt").open() as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["stdout"] == "42"
