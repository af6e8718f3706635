"""Endless kernels end, long ones finish, and too much is refused."""

import tracemalloc

import pytest

from cuda_clinic.emulator import Device, Limits, Unsupported
from tests.emulator.support import LAUNCHED_ON, Empty, Launched, ints, zeros

ENDLESS = {
    "no way out": ("while (true) x[t]++;", "no way out"),
    "halving for ever": ("for (int d = n; d != 3; d /= 2) x[t] += d;", "keep coming back"),
    "a flag that nobody sets": ("while (!*(volatile int*)x) {}", "only if memory changes"),
    "a lock that is never released": ("while (atomicCAS(x, 0, 1)) {}", "only if memory changes"),
    "a list with a cycle": ("int p = t; while (p >= 0) p = x[p] ^ p ^ 1; x[t] = p;", "Every 2 laps, `p` is"),
    "waiting for a thread at a barrier": (
        "if (t == 0) while (!*(volatile int*)x) {} __syncthreads(); if (t == 1) *x = 1;",
        "only if memory changes",
    ),
}


def kernel(body):
    return f"KERNEL(int* x, int n) {{ int t = threadIdx.x;\n{body}  // here\n}}"


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_loop_is_proved_so(name):
    body, cause = ENDLESS[name]
    run = Launched(kernel(body), x=zeros(32), n=8)
    assert cause in run.only("timeout").message
    assert run.fault == "cudaErrorLaunchTimeout"


def test_other_loops_end_with_the_steps():
    device = Device(limits=Limits(steps=20_000))
    body = "for (unsigned i = 1; x[i % 32] != n; i = i * 5 + 2) x[32 + t] ^= i;"
    assert "20,000 steps" in Launched(kernel(body), device=device, x=zeros(64), n=8).only("timeout").message


def test_a_loop_that_gets_nowhere_is_given_up_early():
    device = Device(limits=Limits(steps=200_000))
    run = Launched(kernel("for (unsigned i = 1; i != n; i = i * 5 + 2) x[t] ^= i;"), device=device, x=zeros(32), n=8)
    assert "no nearer" in run.only("timeout").message


def test_a_loop_without_a_counter_runs_on_while_it_keeps_its_direction():
    body = "int a = n, b = *x + 1; while (a != b) { if (a > b) a -= b; else b -= a; } *x = a;"
    device = Device(limits=Limits(steps=200_000))
    assert Launched(kernel(body), 1, 1, device=device, x=zeros(1), n=10_000).clean()["x"][0] == 1


def test_a_counter_that_has_missed_its_bound():
    device = Device(limits=Limits(steps=200_000))
    body = '_Pragma("unroll 1") for (unsigned i = t; i != n; i += n - 1) x[t] ^= i;'
    assert "moving away" in Launched(kernel(body), 1, 1, device=device, x=zeros(1), n=8).only("timeout").message


@pytest.mark.parametrize(
    "body",
    [
        "for (int i = 0; i < n; i++) x[t] = x[t] * x[t] + i;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < n >> 16; j++) x[t] = x[t] * x[t] + j;",
        "for (long long d = 2; d * d <= (long long)n * n; d++) x[t] = x[t] * x[t] + d;",
        "int old = *x, guess; do { guess = old; old = atomicCAS(x, guess, guess + 1); } while (old != guess);",
    ],
)
def test_a_loop_that_was_getting_somewhere_is_not_blamed(body):
    with pytest.raises(Unsupported, match="too much work"):
        Launched(kernel(body), 1, 1024, device=Device(limits=Limits(steps=20_000)), x=zeros(1024), n=10**6)


def test_an_inner_loop_that_starts_alike_is_not_endless():
    body = """int sum = 0;
    #pragma unroll 1
    for (int i = 0; i < n; i++)
        #pragma unroll 1
        for (int j = 0; j < 2 + t; j++) sum = sum * 3 % 1000 + 1;
    *x = sum;"""
    expected = 0
    for _ in range(12_000):
        expected = expected * 3 % 1000 + 1
    assert Launched(kernel(body), 1, 1, x=zeros(1), n=6_000).clean()["x"][0] == expected


def test_a_long_wait_for_a_working_thread_is_not_endless():
    body = """if (t) { while (!*(volatile int*)x) {} return; }
    unsigned v = 1;
    #pragma unroll 1
    for (int i = 0; i < n; i++) { v = v * 5 + 2; if (!atomicAdd(x + 1, 0) && !v) break; }
    atomicExch(x, v | 1);"""
    assert Launched(kernel(body), 1, 2, x=zeros(2), n=2_000).clean()["x"][0]


def test_endless_recursion():
    source = (
        "__device__ int f(int n) { return n ? f(n - 2) + f(n - 4) : 1; }  // here\nKERNEL(int* x) { *x = f(*x + 1); }"
    )
    assert Launched(source, 1, 1, x=zeros(1)).only("crash").headline == "the kernel overflowed its stack"


@pytest.mark.parametrize(
    ("grid", "limits", "words"),
    [((2**31 - 1, 65535), Limits(), "16,777,216 in one launch"), (60_000, Limits(steps=5_000), "too much work")],
)
def test_too_much_is_refused_as_our_limit(grid, limits, words):
    device = Device(limits=limits)
    with pytest.raises(Unsupported, match=words):
        Launched(kernel("atomicAdd(x, n);"), grid, 256, device=device, x=zeros(1), n=1)
    assert ([each.kind for each in device.findings], device.fault) == (["unsupported"], None)


def test_registers_do_not_grow_with_the_grid():
    source = "KERNEL(const int* x, int* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = 2 * x[i]; }"
    x = ints(1 << 20)
    tracemalloc.start()
    try:
        run = Launched(source, 4096, 256, x=x, y=Empty(1 << 20)).clean()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (run["y"] == 2 * x).all()
    assert peak < 64 << 20


def interruptions(monkeypatch, device, body, n):
    """What an interruption would report at each printf."""
    seen = []

    class Output:
        def write(self, text):
            seen.append(device.interrupted())

    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", Output())
        Launched(kernel(body), 1, 1, device=device, x=zeros(1), n=n)
    return [(each.kind, each.line) for each in seen]


def test_an_interrupted_kernel_names_its_line(monkeypatch):
    device = Device()
    assert interruptions(monkeypatch, device, 'printf("now");', 0) == [("timeout", 2)]
    assert device.interrupted() is None


def test_an_interrupted_kernel_that_was_getting_somewhere_is_not_blamed(monkeypatch):
    body = '_Pragma("unroll 1") for (int i = 0; i < n; i++) if (i == n / 2) printf("now");'
    seen = interruptions(monkeypatch, Device(limits=Limits(steps=40_000)), body, 2_000)
    assert seen == [("unsupported", LAUNCHED_ON)]
