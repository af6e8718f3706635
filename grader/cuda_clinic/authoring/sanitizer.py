"""Runs an official solution under NVIDIA's compute-sanitizer, a judge that shares no code with ours."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from cuda_clinic.authoring import replay
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.exercises import Exercise, LessonFolder
from cuda_clinic.hosts.cpp.builder.errors import BuildFailed
from cuda_clinic.hosts.cpp.builder.program import build
from cuda_clinic.hosts.cpp.builder.sources import CELL, Project
from cuda_clinic.magic import without_magic
from cuda_clinic.runner.hardware import inspect_hardware
from cuda_clinic.runner.paths import search_path

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
CLEAN = re.compile(r"^=+ (ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards)", re.MULTILINE)
SECONDS = 300


def find_sanitizer() -> str:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), sys.prefix, "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(os.path.join(toolkit, "bin") for toolkit in toolkits if toolkit)]
    found = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if not found:
        raise MachineError(
            "--sanitize needs compute-sanitizer, from the CUDA toolkit. Put it on PATH, or set CUDA_HOME."
        )
    return found


def sanitizer_faults(tool: str, lesson: LessonFolder, exercise: str, solution: str, seed: int) -> Iterator[str]:
    """Yield the sanitizer's output, unless it reports no errors and the program ran to its end."""
    # A failed CUDA call may be expected, as when a library probes the driver. The emulator reports those left unread.
    watcher = [find_sanitizer(), "--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    program = [sys.executable, "-m", replay.__name__, str(lesson.path.resolve()), exercise, str(seed)]
    text, declared = without_magic(solution), lesson.exercise(exercise)
    status, output = _run([*watcher, *program], _library(lesson, declared, text) if declared.cpp else text, lesson.path)
    if status != 0 or replay.FINISHED not in output or not CLEAN.search(output):
        lines = [line for line in output.splitlines() if "Host Frame" not in line and line.strip("= ")]
        shown = lines if len(lines) <= 16 else [*lines[:10], "...", *lines[-5:]]
        yield "\n".join([f"it is not clean (exit status {status}):", *shown])


def _library(lesson: LessonFolder, exercise: Exercise, solution: str) -> str:
    """Build a C++ solution for the GPU, and return its path. Poison would hide uninitialised reads from initcheck."""
    hardware = inspect_hardware()
    project = Project(
        text=solution,
        path=CELL,
        folder=str(lesson.path.resolve()),
        other_files=(),
        options=("-lineinfo",),
        architecture=hardware.gpus[0].architecture,
        gpu_cuda=hardware.cuda,
        function=exercise.function,
        declaration=exercise.cpp.strip().removesuffix(";"),
        poison=False,
    )
    try:
        return build(project).program
    except BuildFailed as failure:
        cause = failure.finding.message if failure.finding else f"it does not define `{exercise.cpp}`"
        raise ClinicError(f"it does not build: {cause}") from failure


def _run(command: list[str], text: str, folder: Path) -> tuple[int, str]:
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        cwd=folder,
        env={**os.environ, "PYTHONPATH": search_path()},
        start_new_session=True,  # so that a time-out ends the program as well as the sanitizer
    ) as process:
        try:
            output, _ = process.communicate(text, SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = f"it did not finish in {SECONDS} seconds"
    return process.returncode, output
