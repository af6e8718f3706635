"""What only the emulator runs: managed memory, damage to the host, and the ends of a program.

One program serves many tests, and its argument chooses the part that runs, so that it is compiled once.
"""

import pytest

from cuda_clinic.display import run_text

pytestmark = pytest.mark.nvcc

PROGRAM = """%%cuda --cpp
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <sys/wait.h>
#include <unistd.h>
#define PART(name) if (!strcmp(words[1], #name))
__managed__ int counter = 5;
__device__ int total;
__global__ void count() { atomicAdd(&counter, 1), atomicAdd(&total, 1); }
__global__ void add(int* x) { x[threadIdx.x] += 1; }
__global__ void race(int* x) { *x += 1; }
int global_array[4];
int deeper(int n) { return n < 0 ? 0 : deeper(n + 1) + 1; }
void smash(int n) { char text[8]; for (int i = 0; i < n; i++) text[i] = 'x'; puts(text); }
int main(int, char** words) {
    int *x, *d_x, local[4] = {1, 2, 3, 4};
    PART(managed) { cudaMallocManaged(&x, 16); x[1] = 2; add<<<1, 1>>>(x + 1); cudaDeviceSynchronize(); }
    PART(variable) { counter++; count<<<1, 4>>>(); cudaDeviceSynchronize(); printf("%d", counter); return 0; }
    PART(managed) { printf("%d", x[1]); cudaFree(x); return 0; }
    PART(early) { cudaMallocManaged(&x, 16); *x = 0; add<<<1, 1>>>(x); printf("%d", *x); cudaFree(x); return 0; }
    PART(legacy) { add<<<1, 4>>>(local); cudaMalloc(&d_x, 4); *d_x = 7; printf("%d %d", local[3], *d_x); return 0; }
    PART(reset) {
        cudaMalloc(&d_x, 4), count<<<1, 3>>>(), cudaDeviceReset(), count<<<1, 2>>>();
        cudaMemcpyFromSymbol(local, total, 4), printf("%d %d", local[0], counter);
        return 0;
    }
    PART(graph) { cudaGraph_t graph; puts("before"); cudaGraphCreate(&graph, 0); puts("after"); }
    PART(fork) { if (!fork()) exit(cudaMalloc(&x, 4)); wait(local); printf("%d", WEXITSTATUS(*local)); return 0; }
    cudaMalloc(&d_x, 4), cudaMemset(d_x, 0, 4), race<<<1, 2>>>(d_x);
    PART(null) *(volatile int*)0 = 1;
    PART(assert) assert(local[0] == 2);
    PART(throw) throw std::runtime_error("no luck");
    PART(recursion) deeper(0);
    PART(smash) smash(64);
    PART(stack) for (long i = 0;; i++) ((volatile long*)local)[i + 400] = -1;
    PART(global) for (long i = 0; i < 1 << 22; i++) global_array[i] = -1;
    PART(twice) { x = new int; delete x; delete x; }
    PART(one_past) { x = new int[4]; x[4] = 1; delete[] x; }
    PART(exit) exit(3);
    PART(_exit) _exit(4);
}
"""


def run_part(runner, part, on="emulator"):
    return runner.run(PROGRAM, on, arguments=[part])


def line_of(text):
    return next(number for number, line in enumerate(PROGRAM.splitlines(), 1) if text in line)


def errors(run):
    return [(finding.kind, finding.line) for finding in run.findings if finding.severity == "error"]


@pytest.mark.parametrize(("part", "printed"), [("variable", "10"), ("reset", "2 7"), ("fork", "3")])
def test_a_right_part(runner, part, printed):
    run = run_part(runner, part)
    assert (run.stdout, run.error, run.findings) == (printed, None, ())


def test_managed_memory_serves_both_sides_once_the_host_has_waited(runner):
    assert (run := run_part(runner, "managed")).stdout == "3"
    assert errors(run) == []
    assert errors(run_part(runner, "early")) == [("stream-race", line_of("PART(early)"))]


def test_legacy_has_one_address_space(runner):
    run = run_part(runner, "legacy", "legacy")
    assert (run.stdout, run.error, run.findings) == ("5 7", None, ())


def test_a_function_that_the_emulator_lacks_is_named(runner):
    run = run_part(runner, "graph")
    assert (run.stdout, run.faulty, errors(run)) == ("before\n", False, [("unsupported", line_of("PART(graph)"))])
    assert "`cudaGraphCreate`" in run.findings[0].headline


@pytest.mark.parametrize(
    ("part", "error", "kind", "place"),
    [
        ("null", "Segmentation fault", "crash", "PART(null)"),
        ("assert", "Aborted", "crash", "PART(assert)"),
        ("throw", "Aborted", "crash", "PART(throw)"),
        ("recursion", "Segmentation fault", "crash", "int deeper"),
        ("smash", "Aborted", "crash", "void smash"),
        ("stack", "Segmentation fault", "crash", "PART(stack)"),
        ("twice", "Aborted", "invalid-free", "PART(twice)"),
        ("one_past", None, "out-of-bounds", "PART(one_past)"),
    ],
)
def test_a_fault_of_the_hosts_is_placed_and_keeps_the_kernels_findings(runner, part, error, kind, place):
    run = run_part(runner, part)
    assert (run.error, errors(run)) == (error, [("race", line_of("void race")), (kind, line_of(place))])


def test_a_long_overrun_of_a_global_array_damages_nothing_of_ours(runner):
    run = run_part(runner, "global")
    assert ("race", line_of("void race")) in errors(run)
    assert not run.unsupported


@pytest.mark.parametrize(("part", "status"), [("exit", 3), ("_exit", 4)])
def test_an_exit_keeps_the_findings_and_is_no_leak(runner, part, status):
    run = run_part(runner, part)
    assert (run.error, run.error_line) == (f"The program exited with status {status}", line_of(f"PART({part})"))
    assert [finding.kind for finding in run.findings] == ["race"]


def test_the_pointer_map_has_the_students_names(runner):
    shown = run_text(run_part(runner, "legacy"), pictures=True)
    assert "the local array `local`" in shown
    assert "x → local on the host" in shown


def test_cpp_in_a_python_cell_says_how_to_run_it(runner):
    assert "add `--cpp`" in runner.run(PROGRAM.replace(" --cpp", ""), "emulator").error
