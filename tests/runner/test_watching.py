"""Watching a program while it runs, and stopping it."""

import pytest

from cuda_clinic.runner import Stopped

SPIN = '''import cupy as cp
spin = cp.RawKernel(r"""extern "C" __global__ void spin(volatile int* flag) {
    while (flag[0] == 0) flag[1] += 1;
}""", "spin")
flag = cp.zeros(2, cp.int32)
spin.compile()
print("started"); spin((1,), (1,), (flag,)); flag.get()
'''


def interrupt(run, activity):
    if "started\n" in run.stdout:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("program", "lines"),
    [("import time\nprint('started'); time.sleep(600)", {2}), (SPIN, {3, 7})],
    ids=["host", "kernel"],
)
def test_a_stopped_program_keeps_its_output_and_names_its_line(runner, program, lines):
    with pytest.raises(Stopped) as stop:
        runner.run(program, "emulator", on_progress=interrupt)
    run = stop.value.run
    assert (run.stdout, run.error, run.findings) == ("started\n", "Stopped at your request", ())
    assert run.error_line in lines
    assert runner.run("print(1)", "emulator").stdout == "1\n"


def test_a_workers_progress_reaches_the_watcher_and_is_no_result(runner, tmp_path):
    seen, done = [], tmp_path / "done"
    program = f"""
import os, sys, time
from cuda_clinic.findings import Finding
from cuda_clinic.runner.job import Progress, Report
frame = sys._getframe()
while not hasattr(frame.f_locals.get("self"), "send"):
    frame = frame.f_back
frame.f_locals["self"].send(Report(progress=Progress("halfway", (Finding("race", "error", 1, "a race"),))))
while not os.path.exists({str(done)!r}):
    time.sleep(0.01)
"""

    def watch(run, activity):
        seen.append((activity, [finding.kind for finding in run.findings]))
        done.touch()

    run = runner.run(program, "emulator", on_progress=watch)
    assert seen == [("halfway", ["race"])]
    assert (run.error, run.findings, run.calls) == (None, (), ())
