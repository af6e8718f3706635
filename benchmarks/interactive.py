"""How long a student waits, beside restarting a Jupyter kernel. Everything runs in real kernels, with warm caches.

python benchmarks/interactive.py fault    an edited cell after a kernel fault, to its diagnosis (needs a GPU)
python benchmarks/interactive.py check    `check(...)` of each exercise's solution and starter, on the emulator
"""

import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

from cuda_clinic.exercises import bundled, find_answers, load_lessons, read_notebook
from cuda_clinic.runner import choose_backend, gpus

REPEATS = 7
THINKING_SECONDS = 2  # a student needs at least this long to edit a cell

FAULTY = """\
import cupy as cp
import numpy as np
add = cp.RawKernel('extern "C" __global__ void add(int* x) {{ x[threadIdx.x] += {edit}; }}', "add")
image = np.ones(9, np.int32)
add((1,), (9,), (np.uint64(image.ctypes.data),))
cp.cuda.Device().synchronize()
"""


class Kernel:
    def __init__(self, folder: Path) -> None:
        self.manager = KernelManager()
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def run(self, code: str) -> tuple[float, str]:
        """The seconds that a cell takes, and all that it shows."""
        messages: list[Any] = []
        start = time.perf_counter()
        self.client.execute_interactive(code, output_hook=messages.append, timeout=300, stop_on_error=False)
        return time.perf_counter() - start, str([m["content"] for m in messages if m["msg_type"] != "execute_input"])

    def restart(self) -> float:
        start = time.perf_counter()
        self.manager.restart_kernel()
        self.client.wait_for_ready(120)
        return time.perf_counter() - start


@contextlib.contextmanager
def kernel_in(folder: Path) -> Iterator[Kernel]:
    kernel = Kernel(folder)
    try:
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel()


def after_a_fault() -> None:
    os.environ["CLINIC_BACKEND"] = choose_backend("gpu")
    edits = iter(range(time.time_ns() % 10**8, 10**9))  # no compiler cache has seen an edited cell
    ours, theirs = [], []
    with kernel_in(Path.cwd()) as kernel:
        for _ in range(REPEATS + 1):
            restart = kernel.restart()
            seconds, shown = kernel.run(FAULTY.format(edit=next(edits)))
            assert "cudaErrorIllegalAddress" in shown, shown
            theirs.append(restart + seconds)
        kernel.restart()
        kernel.run("%load_ext cuda_clinic")
        for _ in range(REPEATS + 1):
            seconds, shown = kernel.run("%%cuda\n" + FAULTY.format(edit=next(edits)))
            assert "cudaErrorIllegalAddress" in shown and "host-pointer" in shown, shown
            ours.append(seconds)
            time.sleep(THINKING_SECONDS)
    mine, peer = statistics.median(ours[1:]), statistics.median(theirs[1:])
    print(f"{gpus()[0].name}: %%cuda {mine:.2f} s, restart and rerun {peer:.2f} s, {peer / mine:.1f} times faster")


def checking() -> None:
    os.environ["CLINIC_BACKEND"] = "emulator"
    with kernel_in(Path.cwd()) as kernel:
        peer = statistics.median(kernel.restart() for _ in range(REPEATS))
    times = {}
    for lesson in load_lessons(bundled("solutions")):
        with kernel_in(lesson.path) as kernel:
            kernel.run("%load_ext cuda_clinic\nfrom cuda_clinic.notebook import check")
            for kind, folder in (("solution", bundled("solutions")), ("starter", bundled("notebooks"))):
                cells = read_notebook(folder / lesson.name / lesson.notebook.name)
                for exercise, source in find_answers(cells, lesson).sources.items():
                    kernel.run(source)
                    runs = [kernel.run(f"check({exercise!r})") for _ in range(3)]
                    assert all(("AnswerFailed" in shown) == (kind == "starter") for _, shown in runs), runs
                    times[f"{exercise} ({kind})"] = statistics.median(seconds for seconds, _ in runs)
    slower = sum(seconds > peer for seconds in times.values())
    print(f"kernel restart {peer:.2f} s; {len(times)} checks, median {statistics.median(times.values()):.2f} s")
    print(f"{slower} slower than a restart. The slowest:")
    for name in sorted(times, key=times.__getitem__, reverse=True)[: max(5, slower)]:
        print(f"  {times[name]:.2f} s  {name}")


if __name__ == "__main__":
    {"fault": after_a_fault, "check": checking}.get("".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
