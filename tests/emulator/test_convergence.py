"""Barriers and warp-wide instructions that not every thread reaches."""

import pytest

from tests.emulator.support import Launched, ints, zeros

PRELUDE = """__device__ void turn(int* s, int t) { s[t] = t; __syncthreads(); }
KERNEL(int* x, int* y, int n) { __shared__ int s[64]; int t = threadIdx.x;
"""
both_builds = pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
SKIPPED_BARRIERS = {
    "in a branch": "if (t < n) __syncthreads();  // here\n y[t] = x[t];",
    "with an else": "if (t < n) { __syncthreads();  // here\n y[t] = 1; }\n else atomicAdd(x, 1);",
    "another barrier": "if (t < n) { x[t] = 1; __syncthreads(); }  // here\n y[t] = 1;\n __syncthreads();",
    "uneven loop": """int v = 0; for (int k = t; k < 100; k += 64) { v += x[k % n]; __syncthreads(); }  // here
        y[t] = v;""",
}
EARLY_EXITS = {
    "return": "if (t >= n) return;\n s[t] = x[t]; __syncthreads();  // here\n y[t] = s[n - 1 - t];",
    "store and return": """if (t >= n) { y[t] = 0; return; }
        s[t] = x[t]; __syncthreads();
        y[t] = s[n - 1 - t];""",
    "barrier in a helper": "if (t >= n) { x[t] = 0; return; }\n turn(s, t); y[t] = s[n - 1 - t];",
    "uneven loop": "for (int k = t; k < 100; k += 64) { x[t] += k; __syncthreads();  // here\n y[t] += k; }",
}
WRONG_MASKS = {
    "lanes go past": "if (t % 32 < 16) x[t] = __ballot_sync(~0u, x[t]);  // here\n y[t] = 1;",
    "lanes wait elsewhere": "if (t % 32 < 16) __syncwarp();  // here\n __syncthreads(); y[t] = 1;",
    "own lane left out": "y[t] = __shfl_sync(0xffff, x[t], 0);  // here",
    "source has exited": "if (t >= n) return;\n int v = __shfl_down_sync(~0u, x[t], 1);  // here\n y[t] = v;",
    "source is outside the mask": "if (t < 16) atomicAdd(y, __shfl_xor_sync(0xffff, x[t], 16));  // here",
    "rubbish kept in shared memory": """s[t] = 0;
        if (t < n) s[t] = __shfl_down_sync(t < 32 ? ~0u : 0xff, x[t], 1);  // here
        __syncthreads(); if (t == 0) *y = s[n - 1];""",
}
SOUND = {
    "uniform branch": "if (n > 3) __syncthreads(); y[t] = 1;",
    "barrier after a branch": "if (t < n) x[t] = 1; else y[t] = 2; __syncthreads(); y[t] += x[63 - t];",
    "uneven work between barriers": """for (int r = 0; r < 3; r++) {
        for (int k = 0; k < t; k++) x[t] ^= x[t] * k; __syncthreads(); }""",
    "exit after the last barrier": "s[t] = t; __syncthreads(); if (t >= n) return; y[t] = s[63 - t];",
    "mask from a ballot": "unsigned m = __ballot_sync(~0u, t < n); if (t < n) x[t] = __shfl_sync(m, t, 0); y[t] = 1;",
    "active mask": "if (t % 3) x[t] = __popc(__ballot_sync(__activemask(), 1)); y[t] = 1;",
    "whole warps skip": "if (t < 32) x[t] = __shfl_down_sync(~0u, t, 1); y[t] = 1;",
    "full mask after some exit": "if (t >= n) return; y[t] = __shfl_sync(~0u, x[t], 0);",
    "absent source unused": "if (t >= n) return; int v = __shfl_down_sync(~0u, x[t], 1); y[t] = t + 1 < n ? v : 0;",
    "syncwarp in both branches": """if (t % 2) { s[t] = 1; __syncwarp(); x[t] = 3; }
        else { __syncwarp(); y[t] = s[t + 1]; }""",
}


def launch(body, debug=False):
    return Launched(f"{PRELUDE}{body}\n}}", 1, 64, debug=debug, x=ints(64), y=zeros(64), n=40)


@both_builds
@pytest.mark.parametrize("name", SKIPPED_BARRIERS)
def test_skipping_a_barrier_and_going_on_is_an_error(name, debug):
    launch(SKIPPED_BARRIERS[name], debug).only("barrier-divergence")


@both_builds
@pytest.mark.parametrize("name", EARLY_EXITS)
def test_leaving_before_a_barrier_is_a_warning(name, debug):
    findings = launch(EARLY_EXITS[name], debug).findings
    assert [(each.kind, each.severity) for each in findings] == [("barrier-divergence", "warning")]


@both_builds
@pytest.mark.parametrize("name", WRONG_MASKS)
def test_wrong_mask(name, debug):
    launch(WRONG_MASKS[name], debug).only("warp-mask")


@both_builds
@pytest.mark.parametrize("name", SOUND)
def test_sound(name, debug):
    launch(SOUND[name], debug).clean()


def test_whole_blocks_may_skip_a_barrier():
    source = "KERNEL(int* y) { if (blockIdx.x % 2) __syncthreads(); y[blockIdx.x * 40 + threadIdx.x] = 1; }"
    Launched(source, 4, 40, y=zeros(160)).clean()


def test_barriers_that_wait_for_each_other():
    run = launch('if (t < 32) asm volatile("bar.sync 1, 64;");  // here\n else asm volatile("bar.sync 2, 64;");')
    assert (run.only("barrier-divergence").headline, run.fault) == (
        "a barrier waits for ever",
        "cudaErrorLaunchTimeout",
    )


def test_a_lane_outside_the_mask_does_not_blame_the_lane_that_it_asked_for():
    findings = launch(WRONG_MASKS["own lane left out"]).findings
    assert [each.headline for each in findings] == ["a thread runs a warp-wide instruction whose mask leaves it out"]
