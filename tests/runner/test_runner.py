import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.runner import Job, Limits, Runner
from cuda_clinic.runner import runner as runner_module
from tests.runner.support import BACKENDS, HEALTHY, ILLEGAL_ADDRESS, eventually, running


@pytest.fixture(scope="module")
def strict():
    with Runner(Limits(seconds=1, memory=1 << 30, processes=8, output=1000)) as runner:
        yield runner


def located(run):
    return [(finding.kind, finding.line) for finding in run.findings]


@pytest.mark.parametrize("on", BACKENDS)
@pytest.mark.parametrize(
    ("source", "expected", "error"),
    [
        (ILLEGAL_ADDRESS, ("host-pointer", 7), "cudaErrorIllegalAddress"),
        ("import ctypes\nctypes.string_at(8)", ("crash", 2), "Segmentation fault"),
        ("import os\n\nos._exit(0)", ("crash", 3), "exited with status 0"),
        ("import os\nos.abort()", ("crash", 2), "Aborted"),
        ("import os\nos.kill(os.getpid(), 9)", ("crash", 2), "Killed"),
        (
            "import ctypes, cupy as cp\nx = cp.zeros(4)\nctypes.c_int.from_address(x.data.ptr).value",
            ("device-pointer-on-host", 3),
            "Segmentation fault",
        ),
    ],
    ids=["illegal-address", "segfault", "exit", "abort", "kill", "device-pointer"],
)
def test_a_fault_is_named_and_the_next_program_works(runner, on, source, expected, error):
    run = runner.run(source, on)
    assert located(run) == [expected]
    assert error in run.error
    assert run.backend == on and run.faulty
    assert runner.run(HEALTHY, on).stdout == "[0, 1, 2, 3]\n"


@pytest.mark.parametrize(
    "loop",
    [
        "while True: pass",
        "import time; time.sleep(1e6)",
        "sum(range(10**14))",  # Python's signal handlers never get to run
    ],
)
def test_a_program_that_never_ends_is_stopped_on_its_line(strict, loop):
    run = strict.run(f"print('before')\n{loop}", "emulator")
    assert located(run) == [("timeout", 2)]
    assert run.stdout == "before\n"


def test_a_program_cannot_ignore_the_time_limit(strict):
    run = strict.run("import signal\nsignal.signal(signal.SIGUSR1, signal.SIG_IGN)\nwhile True: pass", "emulator")
    assert [finding.kind for finding in run.findings] == ["timeout"]


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("import time\nx = b'x' * (1100 << 20)\ntime.sleep(9)", "memory"),
        (
            "import subprocess, time\nx = [subprocess.Popen(['sleep', '9']) for _ in range(12)]\ntime.sleep(9)",
            "processes",
        ),
        ("while True: print('x' * 999)", "output"),
    ],
)
def test_limits(source, limit):
    with Runner(Limits(memory=1 << 30, processes=8, output=1000)) as runner:
        assert runner.run(source, "emulator").error == f"Stopped at the limit on {limit}"


def test_long_output_is_cut_and_the_program_goes_on(strict):
    run = strict.run("print('x' * 5000)", "emulator")
    assert run.error is None
    assert run.stdout == "x" * 1000 + "\n[output cut after 1,000 bytes]\n"


def test_a_detached_child_and_scratch_files_do_not_outlive_the_run(runner):
    source = """
import os, subprocess
open("file", "w").close()
print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, os.getpid(), os.getcwd())
"""
    child, worker, folder = runner.run(source, "emulator").stdout.split()
    assert not running(int(child)) and not running(int(worker))
    assert not os.path.exists(folder)


def test_nothing_carries_over_between_programs(runner):
    runner.run("import numpy\nnumpy.leftover = name = 1", "emulator")
    assert runner.run("import numpy\nprint(hasattr(numpy, 'leftover'))", "emulator").stdout == "False\n"
    run = runner.run("%%cuda\nprint(name)", "emulator")
    assert (run.error_line, run.error.split("\n")[0]) == (2, "NameError: name 'name' is not defined")
    assert "runs alone" in run.error


@pytest.mark.parametrize(
    ("source", "error", "line"),
    [
        ("# note\n\n%%exercise a\nx = (", "SyntaxError: '(' was never closed", 4),
        ("import json\njson.loads('')", "JSONDecodeError: Expecting value: line 1 column 1 (char 0)", 2),
        ("raise SystemExit(3)", "SystemExit: 3", 1),
        ("raise SystemExit(0)", None, None),
        (
            "input()",
            "EOFError: EOF when reading a line\nA program cannot be given keyboard input here. "
            "Write the value into the code in place of input().",
            1,
        ),
    ],
)
def test_errors_stand_on_the_students_line(runner, source, error, line):
    run = runner.run(source, "emulator")
    assert (run.error, run.error_line) == (error, line)


def spinner(path):
    return f"import os\nopen({str(path)!r}, 'w').write(str(os.getpid()))\nwhile True: pass"


def started(path):
    assert eventually(lambda: path.exists() and path.read_text())
    return int(path.read_text())


@pytest.mark.parametrize("on", BACKENDS)
def test_an_interrupt_ends_the_worker(runner, on, tmp_path):
    def interrupt():
        started(tmp_path / "pid")
        os.kill(os.getpid(), signal.SIGUSR2)

    previous = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            runner.run(spinner(tmp_path / "pid"), on)
    finally:
        signal.signal(signal.SIGUSR2, previous)
    assert not running(started(tmp_path / "pid"))
    assert runner.run(HEALTHY, on).stdout == "[0, 1, 2, 3]\n"


def test_killing_the_runner_leaves_no_process(tmp_path):
    script = f"from cuda_clinic.runner import Runner\nRunner().run({spinner(tmp_path / 'pid')!r}, 'emulator')"
    parent = subprocess.Popen([sys.executable, "-c", script])
    started(tmp_path / "pid")
    family = [process.pid for process in psutil.Process(parent.pid).children(recursive=True)]
    parent.kill()
    parent.wait()
    assert len(family) == 3
    assert eventually(lambda: not any(map(running, family)))


def test_a_kill_from_outside_is_the_machines_fault(runner, tmp_path):
    threading.Thread(target=lambda: os.kill(started(tmp_path / "pid"), signal.SIGKILL)).start()
    with pytest.raises(MachineError, match="killed from outside"):
        runner.run(spinner(tmp_path / "pid"), "emulator")


def test_a_starved_worker_is_the_machines_fault(monkeypatch):
    with Runner(Limits(seconds=600)) as runner:
        monkeypatch.setattr(Limits, "wall_seconds", 0.5)
        with pytest.raises(MachineError, match="too busy"):
            runner.run("while True: pass", "emulator")


def test_a_bad_time_limit_is_named(monkeypatch):
    monkeypatch.setenv("CLINIC_TIME_LIMIT", "soon")
    with pytest.raises(ClinicError, match="CLINIC_TIME_LIMIT is 'soon'"):
        Limits()


@pytest.mark.gpu
def test_the_gpus_result_comes_ahead_of_the_diagnosis(runner):
    early = []
    run = runner.run(ILLEGAL_ADDRESS, "gpu", on_result=early.append)
    assert [(first.backend, first.findings, first.error) for first in early] == [("gpu", (), run.error)]
    assert run.device and run.findings


@pytest.mark.gpu
def test_an_idle_spare_gives_its_context_back(monkeypatch):
    def holders():
        family = set(psutil.Process().children(recursive=True)) - before
        return [p for p in family if running(p.pid) and any("nvidia-uvm" in m.path for m in p.memory_maps())]

    monkeypatch.setattr(runner_module, "IDLE_SECONDS", 8)
    before = set(psutil.Process().children(recursive=True))
    with Runner(spare=True) as runner:
        runner.warm("gpu")
        assert eventually(holders)
        assert eventually(lambda: not holders())
        assert runner.run(HEALTHY, "gpu").stdout == "[0, 1, 2, 3]\n"


@pytest.mark.parametrize("on", BACKENDS)
def test_graded_runs_never_get_recycled_memory(runner, on):
    source = """
import cupy as cp
import numpy as np
from cupy.cuda import runtime
def f(): ...
old = cp.asarray(np.full(64, 7, np.uint8))
del old
raw, host = runtime.malloc(64), np.zeros(64, np.uint8)
runtime.memcpy(host.ctypes.data, raw, 64, runtime.memcpyDeviceToHost)
print(sorted({0, 7} & {*cp.empty(64, cp.uint8).get().tolist(), *host.tolist()}))
"""
    assert runner.execute(Job(source, function="f"), on).stdout == "[]\n"
