"""The race checker, on guilty kernels and on innocent ones that look like them."""

import pytest

from cuda_clinic.emulator import Device
from tests.emulator.support import Launched, ints, upload, zeros

PRELUDE = """KERNEL(int* x, int* y, int* flag, int n) {
    __shared__ int s[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
"""


def launch(body, grid, block, debug=False):
    size = max(grid * block, 256) + 1
    arrays = {"x": ints(size), "y": zeros(size), "flag": zeros(4)}
    return Launched(f"{PRELUDE}{body}\n}}", grid, block, debug=debug, **arrays, n=block)


def pair(guilty_text, cure, body, grid=1, block=64):
    """A body with a `$` in it is guilty with the first text there, and innocent with the second."""
    return (body.replace("$", guilty_text), grid, block), (body.replace("$", cure), grid, block)


PAIRS = {
    "lost update": pair("*y += t", "atomicAdd(y, t)", "$;  // here"),
    "lost count": pair("*y += 1", "atomicAdd(y, 1)", "$;  // here", 8, 1),
    "volatile is no atomic": pair("*(volatile int*)y += 1", "atomicAdd(y, 1)", "$;  // here"),
    "different stores": pair("0", "i", "y[$] = i;  // here"),
    "bytes of one word": pair("t / 2", "t", "((char*)y)[$] = t;  // here"),
    "vector over a word": pair("3", "4", "if (t == 0) *(int4*)y = *(int4*)x;\n if (t == 1) y[$] = n;  // here"),
    "in-place shift": pair("", "__syncthreads();", "int v = x[t + 1]; $\n x[t] = v;  // here"),
    "missing barrier": pair("", "__syncthreads();", "s[t] = x[t]; $\n y[t] = s[n - 1 - t];  // here"),
    "within a warp": pair("", "__syncwarp();", "s[t] = x[t]; $\n y[t] = s[t ^ 1];  // here"),
    "syncwarp across warps": pair("__syncwarp", "__syncthreads", "s[t] = x[t]; $();\n y[t] = s[t ^ 32];  // here"),
    "half a warp syncs": pair(
        "16", "8", "s[t] = x[t]; if (t < 16) { __syncwarp(0xffff);\n y[t] = s[t ^ $]; }  // here"
    ),
    "a fence is no barrier": pair("__threadfence", "__syncthreads", "y[t] = t; $();\n x[t] = y[t ^ 1];  // here"),
    "trailing barrier": pair(
        "",
        "__syncthreads();",
        """int sum = 0;
        for (int k = 0; k < n / 16; k++) {
            s[t] = x[t] + k;  // here
            __syncthreads();
            for (int j = 0; j < n; j++) sum += s[j];
            $
        }
        y[t] = sum;""",
    ),
    "barrier across blocks": pair("(i + n) % 256", "i ^ 1", "y[i] = i; __syncthreads();\n x[i] = y[$];  // here", 4),
    "blocks of different waves": pair(
        "y[0]", "y[1]", "if (i == 0) y[0] = 1;\n if (i == 99999) x[0] = $;  // here", 400, 250
    ),
    "read in an earlier wave": pair(
        "y[0]", "y[1]", "if (i < 99999) x[i] = y[0];\n if (i == 99999) $ = 5;  // here", 400, 250
    ),
    "own read hides no other": pair("", "__syncthreads();", "y[t] = x[0]; $\n if (t == n - 1) x[0] += n;  // here"),
    "histogram read early": pair(
        "", "__syncthreads();", "s[t] = 0; __syncthreads(); atomicAdd(&s[x[t] % 7], 1); $\n y[t] = s[t];  // here"
    ),
    "histogram cleared late": pair(
        "", "__syncthreads();", "s[t] = 0; $\n atomicAdd(&s[x[t] % 7], 1);  // here\n __syncthreads(); y[t] = s[t];"
    ),
    "counter read early": pair(
        "", "__syncthreads();", "y[atomicAdd(flag, 1)] = t; $\n if (t == 0) x[0] = *flag;  // here"
    ),
    "volatile warp reduction": pair(
        "",
        "__syncwarp();",
        """volatile int* v = s; v[t] = x[t]; __syncthreads();
        for (int d = 16; d; d /= 2) { if (t < d) v[t] += v[t + d]; $ }  // here
        if (t == 0) *y = v[0];""",
        block=32,
    ),
    "last block": pair(
        "",
        "__threadfence();",
        """__shared__ bool last;
        if (t == 0) { y[blockIdx.x] = i; $ last = atomicAdd(flag, 1) == gridDim.x - 1; }
        __syncthreads();
        if (last && t < gridDim.x) x[t] = ((volatile int*)y)[t];  // here
        if (last && t == 0) *flag = 0;""",
        grid=8,
    ),
    "last block, whole tiles": pair(
        "__threadfence_block",
        "__threadfence",
        """y[i] = i; __syncthreads();
        if (t == 0) { $(); s[0] = atomicAdd(flag, 1); $(); }
        __syncthreads();
        if (s[0] == gridDim.x - 1) x[t] = y[t];  // here""",
        grid=100,
        block=256,
    ),
    "signal that nobody reads": pair(
        "",
        "while (atomicAdd(flag, 0) < 2) {} __threadfence();",
        "y[i] = 1; __threadfence(); atomicAdd(flag, 1); $\n x[i] = y[1 - i];  // here",
        grid=2,
        block=1,
    ),
    "work outside the lock": pair(
        "atomicExch(flag, 0); *y += 1;",
        "*y += 1; __threadfence(); atomicExch(flag, 0);",
        "while (atomicCAS(flag, 0, 1)) {} __threadfence(); $  // here",
        grid=4,
        block=1,
    ),
    "store through a loaded pointer": pair(
        "t ^ 1", "t", "__shared__ int* p; if (!t) p = x; __syncthreads(); y[t] = x[$];\n p[t] = 0;  // here"
    ),
    "maximum": pair("*y = x[i]", "atomicMax(y, x[i])", "if (x[i] > *y) $;  // here", 100, 256),
    "block's maximum passed on early": pair(
        "",
        "__syncthreads();",
        "s[t] = 0; __syncthreads(); atomicMax(s, x[i]); $\n if (!t) atomicMax(y, s[0]);  // here",
    ),
    "spreading in place": pair("x", "y", "if (x[i + 1] == 9)\n $[i] = 9;  // here"),
    "cleared by an exchange": pair(
        "",
        "__syncthreads();",
        "atomicExch(s + t, 0); $\n atomicAdd(s + n - 1 - t, 1);  // here\n __syncthreads(); y[t] = s[t];",
    ),
    "a flag that is polled by adding": pair(
        "", "x[t] = ", "if (t == 0) atomicExch(flag, 1);\n if (t == 40) $atomicAdd(flag, n);  // here"
    ),
    "block atomic across blocks": pair("atomicAdd_block", "atomicAdd", "$(y, 1);  // here", grid=2),
    "block atomic on each block's own cell": pair("0", "blockIdx.x", "atomicMax_block(y + $, t);  // here", grid=3),
    "block atomic against a device atomic": pair(
        "atomicAdd_block", "atomicAdd", "if (blockIdx.x) atomicAdd(y, 1);\n else $(y, 2);  // here", grid=2
    ),
    "block atomics, then a total": pair(
        "atomicAdd_block",
        "atomicAdd",
        "atomicAdd_block(y + blockIdx.x, 1); __syncthreads();\n if (!t) $(flag, y[blockIdx.x]);  // here",
        grid=300,
    ),
    "ticket lock": pair(
        "",
        "__threadfence();",
        """volatile int* serving = flag + 1; int mine = atomicAdd(flag, 1);
        while (*serving != mine) {} $
        *y += 2; $  // here
        *serving = mine + 1;""",
        grid=6,
        block=1,
    ),
    "release and acquire": pair(
        "relaxed",
        "release",
        """if (i == 1) { *y = 5; asm volatile("st.$.gpu.u32 [%0], 1;" :: "l"(flag) : "memory"); }
        if (i == 0) {
            int seen;
            do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(flag) : "memory"); while (!seen);
            *x = *y;  // here
        }""",
        grid=2,
        block=1,
    ),
}
INNOCENT = {
    **{name: innocent for name, (_, innocent) in PAIRS.items()},
    "compare-and-swap loop": (
        "int old = *y, guess; do { guess = old; old = atomicCAS(y, guess, guess * 3 + t); } while (old != guess);",
        3,
        40,
    ),
    "tree reduction": (
        """s[t] = x[i]; __syncthreads();
        for (int d = n / 2; d; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }
        if (t == 0) y[blockIdx.x] = s[0];""",
        5,
        128,
    ),
    "blocks with different trip counts": (
        "for (int k = 0; k <= blockIdx.x; k++) { s[t] = k; __syncthreads(); y[i] += s[t ^ 33]; __syncthreads(); }",
        4,
        64,
    ),
    "lock taken inside the loop": (
        """for (bool done = false; !done;)
            if (!atomicCAS(flag, 0, 1)) {
                __threadfence(); *y += 1; __threadfence(); atomicExch(flag, 0); done = true;
            }""",
        2,
        33,
    ),
}
WARNED = {
    "one value": ("if (x[i] > 5) *y = 1;  // here", 4, 64),
    "one value, then read": ("s[0] = n;  // here\n y[t] = ((volatile int*)s)[0];", 1, 64),
    "one value from two lines": ("if (t == 0) y[x[t]] = 1;\n if (t == 40) y[x[t] - 40] = 1;  // here", 1, 64),
    "test, then set": ("if (!y[x[i] % 9]) y[x[i] % 9] = 1;  // here", 100, 256),
    "plain stop flag": ("for (; i < 200 && !*flag; i += n)\n if (x[i] == 70) *flag = 1;  // here", 2, 32),
    "search by levels": (
        "if (y[i] == n - 64) for (int j = 0; j < x[i] % 9; j++)\n if (!y[x[j]])\n y[x[j]] = n;  // here",
        2,
        64,
    ),
    "sieve": ("if (i > 1 && !y[i])\n for (int j = i * i; j < 8 * n; j += i) y[j] = 1;  // here", 1, 32),
    "volatile stop flag": ("volatile int* f = flag; if (*f) return;\n if (x[i] == 70) *f = 1;  // here", 2, 64),
}


@pytest.mark.parametrize("name", PAIRS)
def test_guilty(name):
    run = launch(*PAIRS[name][0])
    first = run.findings[0]
    assert (first.kind, first.severity, run.fault) == ("race", "error", None)
    assert set(run.marked) & {first.line, *first.related_lines}


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", INNOCENT)
def test_innocent(name, debug):
    launch(*INNOCENT[name], debug).clean()


@pytest.mark.parametrize("name", WARNED)
def test_what_may_be_intended_is_a_warning(name):
    assert {(each.kind, each.severity) for each in launch(*WARNED[name]).findings} == {("race", "warning")}


def test_two_parameters_may_be_one_array():
    device = Device()
    x = upload(device, ints(33))
    source = "KERNEL(const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x + 1]; }  // here"
    Launched(source, device=device, x=x, y=x).only("race")


def test_both_sides_are_shown():
    finding = launch("__syncthreads();\n s[t] = x[t];\n y[i] = s[n - 1 - t];  // here", 2, 64).only("race")
    assert finding.message.split("\n") == [
        "one thread reads what another writes, in no fixed order",
        "Thread 63 of block 0 writes element 63 of `s` in shared memory on line 5.",
        "Thread 0 of block 0 reads it on line 6.",
        "No barrier stands between the two, so either can come first.",
    ]
    sides = [(each.action, each.line, each.barriers, each.barrier_before) for each in finding.accesses]
    assert sides == [("write", 5, 1, 4), ("read", 6, 1, 4)]
    assert (finding.who, finding.count, finding.related_lines) == ("thread 0 of block 0, and 127 others", 128, (5,))


def test_an_exchange_does_not_excuse_the_plain_read_that_it_stores():
    launch("atomicExch(y, *y + 1);  // here", 1, 64).only("race")


SIGNALLED = """if (t == 0) {{ y[blockIdx.x] = i; __threadfence(); s[0] = {ticket}; {leader} }}
    __syncthreads();
    if (s[0] == gridDim.x - 1 && t < gridDim.x) {{ {reader} x[t] = {read}; }}  // here"""
UNFENCED = {"ticket": "atomicAdd(flag, 1)", "leader": "", "reader": "", "read": "y[t]"}
ACQUIRING = '0; asm volatile("atom.acquire.gpu.add.s32 %0, [%1], 1;" : "=r"(s[0]) : "l"(flag) : "memory")'


@pytest.mark.parametrize("change", [{}, {"reader": "__threadfence_block();"}], ids=str)
def test_a_reader_without_a_fence_after_the_signal_is_warned(change):
    finding = launch(SIGNALLED.format(**UNFENCED | change), 8, 32).only("race", "warning")
    assert finding.headline == "a thread reads what another block wrote, with no fence after the signal"


@pytest.mark.parametrize(
    "change",
    [
        {"leader": "__threadfence();"},
        {"reader": "__threadfence();"},
        {"read": "((volatile int*)y)[t]"},
        {"read": "__ldcg(y + t)"},
        {"read": "atomicAdd(y + t, 0)"},
        {"ticket": ACQUIRING},
    ],
    ids=str,
)
def test_a_reader_that_cannot_get_an_old_value_is_not(change):
    launch(SIGNALLED.format(**UNFENCED | change), 8, 32).clean()


def test_a_lock_needs_a_fence_after_it_is_taken():
    body = "while (atomicCAS(flag, 0, 1)) {}\n *y += 1;  // here\n __threadfence(); atomicExch(flag, 0);"
    launch(body, 4, 1).only("race", "warning")
