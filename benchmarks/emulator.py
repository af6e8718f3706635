"""The emulator, with every check on, beside Numba's CUDA simulator. Needs the `bench` extra and no GPU.

    python benchmarks/emulator.py [--no-numba]

Times are processor time for one launch, without compiling or copying. The emulator's is the median of five, and
its first launch, which also decodes the kernel, is given apart. Every result is checked against NumPy.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from math import prod

import numpy as np
from rich.console import Console
from rich.table import Table

from cuda_clinic.emulator import Argument, Device
from cuda_clinic.emulator.compile import compile_cuda
from cuda_clinic.emulator.parse import parse

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
from emulator_kernels import CASES, Case, Problem, cuda

ROUNDS = 5


def pose(case: Case, threads: int) -> Problem:
    return case.pose(np.random.default_rng(0), threads)


def emulate(case: Case, problem: Problem, launches: int) -> list[float]:
    """The seconds that each launch took."""
    device = Device()
    kernel = device.load(parse(compile_cuda(f'extern "C" __global__ void k{case.source}').ptx)).kernels["k"]
    allocations = [device.memory.allocate(array.nbytes) for array in problem.arrays]
    values = [*(allocation.address for allocation in allocations), problem.size]
    arguments = [Argument(value.to_bytes(8, "little")) for value in values]
    seconds = []
    for _ in range(launches):
        for allocation, array in zip(allocations, problem.arrays, strict=True):
            allocation.dtype = array.dtype
            device.copy(allocation.address, array.ctypes.data, array.nbytes)
        start = time.process_time()
        device.launch(kernel, problem.grid, problem.block, arguments)
        seconds.append(time.process_time() - start)
        device.streams.synchronize()
        np.testing.assert_equal(device.findings, [])
        np.testing.assert_allclose(allocations[-1].data.view(problem.arrays[-1].dtype), problem.expected, rtol=1e-5)
    return seconds


def simulate(case: Case, problem: Problem) -> float:
    arrays = [cuda.to_device(array) for array in problem.arrays]
    kernel = cuda.jit(case.simulated)
    start = time.process_time()
    kernel[problem.grid, problem.block](*arrays, problem.size)
    seconds = time.process_time() - start
    np.testing.assert_allclose(arrays[-1].copy_to_host(), problem.expected, rtol=1e-5)
    return seconds


def speed_table(with_numba: bool) -> Table:
    table = Table("Kernel", "Threads", "First, ms", "Emulator, ms", "Numba, ms", "Times faster", title="Speed")
    ratios = []
    for case in CASES:
        first, *later = emulate(case, pose(case, case.threads), 6)
        ours = statistics.median(later)
        row = [case.name, f"{case.threads:,}", f"{first * 1e3:.1f}", f"{ours * 1e3:.1f}"]
        if with_numba:
            theirs = simulate(case, pose(case, case.threads))
            ratios.append(theirs / ours)
            row += [f"{theirs * 1e3:,.0f}", f"{ratios[-1]:,.0f}"]
        table.add_row(*row)
    if ratios:
        table.caption = f"Geometric mean {statistics.geometric_mean(ratios):,.0f}, lowest {min(ratios):,.0f}"
    return table


def measure_alone(number: int, threads: int) -> tuple[int, float, float]:
    """Threads, seconds and the process's peak MiB, inputs and NumPy's reference included."""
    problem = pose(CASES[number], threads)
    seconds = statistics.median(emulate(CASES[number], problem, 6)[1:])
    return prod(problem.grid + problem.block), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scaling_table() -> Table:
    """The two sizes take turns, so that a slow spell of the machine does not fall on one of them alone."""
    table = Table("Kernel", "Threads", "Time, ms", "Peak, MiB", "Time grows", "Range", title="At ten times the threads")
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as fresh:
        for number, case in enumerate(CASES):
            threads = 19_700 if case.name == "neighbours" else 102_400
            sizes = [threads, 10 * threads] * ROUNDS
            rounds = np.reshape([fresh.submit(measure_alone, number, size).result() for size in sizes], (ROUNDS, 2, 3))
            small, large = np.median(rounds, axis=0) * (1, 1e3, 1)
            growth = rounds[:, 1, 1] / rounds[:, 0, 1]
            changes = (f"{a:,.0f} → {b:,.0f}" for a, b in zip(small, large, strict=True))
            table.add_row(case.name, *changes, f"{np.median(growth):.1f}", f"{growth.min():.1f} to {growth.max():.1f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-numba", action="store_true", help="time only the emulator")
    with_numba = not parser.parse_args().no_numba
    console = Console(width=100)
    console.print(speed_table(with_numba))
    console.print(scaling_table())


if __name__ == "__main__":
    main()
