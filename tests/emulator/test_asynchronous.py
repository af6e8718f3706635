"""`cuda::barrier`, `cuda::pipeline` and `memcpy_async`."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from cuda_clinic.emulator import Argument, Device
from cuda_clinic.emulator.compile import compile_cuda
from cuda_clinic.emulator.parse import parse
from tests.emulator import asynchronous_kernels as kernels
from tests.emulator.asynchronous_kernels import BLOCKS, RIGHT, THREADS, TILES
from tests.emulator.support import dim3, pointer, upload

TOO_EARLY = "shared memory is used before the asynchronous copy into it has finished"
UNORDERED = "one thread reads what another writes, in no fixed order"
FOR_EVER = "a barrier waits for ever"
FEW = ["barrier", "copy_with_barrier", "group_copy"]
# The right kernel, a change to it, and the finding that this must bring.
WRONG = {
    "no_wait": ("group_copy", "cg::wait(block);", "block.sync();", TOO_EARLY),
    "wrong_stage": ("double_buffer", "wait_prior<1>", "wait_prior<2>", TOO_EARLY),
    "no_commit": ("zero_fill", "__pipeline_commit();", "", TOO_EARLY),
    "only_arrives": ("bulk_copy", "b.arrive_and_wait();", "(void)b.arrive(); block.sync();", TOO_EARLY),
    "sync_before_wait": ("zero_fill", "__pipeline_wait_prior(0); __syncthreads();",
                         "__syncthreads(); __pipeline_wait_prior(0);", UNORDERED),
    "refilled_while_read": ("group_copy", "block.sync();", "", UNORDERED),
    "one_barrier_a_lap": ("barrier", "REVERSE(0) b.arrive_and_wait();", "REVERSE(0)", UNORDERED),
    "never_waits": ("parity", "b.wait_parity(k & 1);", "", UNORDERED),
    "count_too_high": ("barrier", "BARRIER(64)", "BARRIER(65)", FOR_EVER),
    "count_too_low": ("barrier", "BARRIER(64)", "BARRIER(32)", "more threads arrive at a barrier than it expects"),
    "exits_without_dropping": ("dropping_out", "b.arrive_and_drop();", "", FOR_EVER),
    "never_initialised": ("barrier", "BARRIER(64)", "__shared__ Barrier b;",
                          "a barrier is used before it is initialised"),
    "init_not_awaited": ("barrier", "BARRIER(64)", "__shared__ Barrier b; if (t == 0) init(&b, 64);",
                         "two threads write to the same place, in no fixed order"),
    "source_overrun": ("bulk_copy", "x + 64 * k", "x + 64 * k + 4", "the kernel read past the end of `x`"),
    "target_overrun": ("copy_with_barrier", "&s[0][t]", "&s[1][t + 1]",
                       "the kernel wrote past the end of the shared array `s`"),
    "misaligned": ("zero_fill", "x + 64 * k + 4 * t, 16)", "x + 64 * k + 4 * t + 1, 16)",
                   "the kernel read 16 bytes at a misaligned address"),
}  # fmt: skip


@functools.cache
def compiled(architecture, debug):
    wrong = {name: RIGHT[right].replace(old, new) for name, (right, old, new, _) in WRONG.items()}
    bodies = {name: RIGHT[name] for name in FEW} if debug else RIGHT | wrong
    return parse(compile_cuda(kernels.source(bodies), architecture=architecture, debug=debug).ptx)


def launch(name, architecture=90, debug=False, legacy=False):
    device = Device(legacy=legacy)
    x, y = upload(device, kernels.numbers(), "x"), upload(device, kernels.numbers() * 0, "y")
    arguments = [pointer(x.address), pointer(y.address), Argument(np.int32(TILES).tobytes())]
    device.launch(device.load(compiled(architecture, debug)).kernels[name], dim3(BLOCKS), dim3(THREADS), arguments)
    return device.findings, y.data.view(np.int32).copy()


@pytest.mark.parametrize(
    ("name", "build"),
    [
        *((name, {"legacy": legacy}) for name in RIGHT for legacy in (False, True)),
        *((name, {"architecture": 80, "debug": True}) for name in FEW),
    ],
    ids=str,
)
def test_right_kernels_run_clean(name, build):
    findings, result = launch(name, **build)
    assert findings == []
    assert np.array_equal(result, kernels.expected())


@pytest.mark.parametrize("name", WRONG)
def test_faults_are_named(name):
    findings, _ = launch(name)
    assert WRONG[name][-1] in [each.headline for each in findings if each.is_fault]


def test_a_stuck_barrier_gives_its_counts():
    (finding,), _ = launch("exits_without_dropping")
    assert finding.details[0] == "It expects 64 arrivals in each phase, and gets only 32."


@pytest.mark.gpu
def test_a_gpu_agrees():
    printed = subprocess.run([sys.executable, kernels.__file__], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [f"{name} True" for name in RIGHT]
