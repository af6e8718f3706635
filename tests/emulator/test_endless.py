"""A loop that never ends is shown with the variables that stopped changing."""

import pytest

from tests.emulator.support import Launched, ints, zeros

SEARCH = """int lo = 0, hi = n, laps = 0;
    while (lo < hi) {  // here
        int mid = (lo + hi) / 2; laps++;
        if (a[mid] < key) lo = mid; else hi = mid;
    }"""
REPEATS = "The values that this loop tests keep coming back, so it never ends."


def endless(source, block=1, debug=False):
    run = Launched(source, 2, block, debug=debug, a=ints(16), out=zeros(64), n=16)
    return run, run.only("timeout")


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
def test_a_binary_search(debug):
    source = f"KERNEL(int* a, int* out, int n) {{ int key = 4; out[blockIdx.x] += 1;\n{SEARCH} out[9] = lo + laps; }}"
    run, finding = endless(source, debug=debug)
    assert finding.details == [REPEATS, "Lap after lap, `lo` is 3, `hi` is 4, `mid` is 3 and `key` is 4."]
    assert run["out"][:2].tolist() == [1, 1]  # the second run left nothing behind


def test_the_values_are_those_of_the_named_thread_in_a_function():
    source = f"""__device__ int base = 0;
    template <class T> __device__ int find(const T* a, int n, T key) {{ {SEARCH} return lo; }}
    KERNEL(int* a, int* out, int n) {{
        __shared__ int s[16]; s[threadIdx.x] = a[threadIdx.x]; __syncthreads();
        out[blockIdx.x * 16 + threadIdx.x] = find(s, n, base + int(threadIdx.x) - 2); }}"""
    _, finding = endless(source, block=16)
    assert finding.who.startswith("thread 3 of block 0")
    assert finding.details[1].startswith("Lap after lap, `lo` is 0, `hi` is 1")


@pytest.mark.parametrize(
    ("loop", "sentence"),
    [
        ("int i = 2; while (i < n) out[blockIdx.x] += a[i];", "Lap after lap, `n` is 16 and `i` is 2."),
        ("float x = 0.1f; while (x < 2) x += n * 1e-10f; *out = x;", "Lap after lap, `x` is 0.1 and `n` is 16."),
        ("int i = a[1]; while (i != n) i = a[3 - i];", "Every 2 laps, `i` is"),
    ],
)
def test_other_loops(loop, sentence):
    _, finding = endless(f"KERNEL(int* a, int* out, int n) {{\n{loop}  // here\n}}")
    assert finding.details[1].startswith(sentence)


def test_a_wait_for_a_flag_is_still_called_that():
    _, finding = endless("KERNEL(volatile int* a, int* out, int n) { while (a[0] == 0) {} }  // here")
    assert finding.details == ["This loop ends only if memory changes, and no thread that can still run changes it."]
