"""What passes between the runner and its processes."""

import hashlib
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cuda_clinic.errors import ClinicError
from cuda_clinic.findings import Call, Finding, Kind
from cuda_clinic.magic import Blocks, without_magic
from cuda_clinic.trace import NO_PROBES, Probes, Replacement

START, PAUSE, STOP = b"s", b"p", b"x"  # to a supervisor: start the job's clock, pause it, or end the job now
MAX_OUTPUT_BYTES = 32 << 20  # of one output of an answer
START_PROGRAM = b"m"  # as START, for a job that is not judged
START_BRIEF = b"b"  # as START, for a job that `is_brief`
NO_FUNCTION = "The answer does not define the function"


def _default_seconds() -> float:
    text = os.environ.get("CLINIC_TIME_LIMIT") or "30"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ClinicError(f"CLINIC_TIME_LIMIT is {text!r}. Set it to a positive number of seconds, or unset it.")
    return seconds


def _machine_memory() -> int:
    """A container may be allowed less than the machine has."""
    total, allowed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), Path("/sys/fs/cgroup/memory.max")
    text = allowed.read_text().strip() if os.access(allowed, os.R_OK) else ""
    return min(total, int(text)) if text.isdigit() else total


@dataclass(frozen=True)
class Limits:
    """What one job may use. Time spent waiting for a busy processor is not counted against it."""

    seconds: float = field(default_factory=_default_seconds)
    memory: int = 4 << 30  # resident bytes, over all of its processes
    processes: int = 32
    output: int = 1 << 20  # bytes kept of each stream; a program that prints 64 times this is stopped
    gpu_queues: int | None = None  # hardware queues for streams; None is the driver's 8, and fewer start faster
    program_memory: int = 0  # a program that is not judged may have this much, if it is more

    @classmethod
    def for_one_person(cls, seconds: float | None = None) -> "Limits":
        """Where programs run one at a time, and so may use most of the machine's memory."""
        return cls(seconds or _default_seconds(), program_memory=_machine_memory() * 9 // 10)

    def for_program(self) -> "Limits":
        return replace(self, memory=max(self.memory, self.program_memory))

    def for_start(self, word: bytes) -> "Limits":
        if word == START_BRIEF:
            return replace(self, seconds=self.seconds / 3)
        return self.for_program() if word == START_PROGRAM else self

    @property
    def wall_seconds(self) -> float:
        """After this long, a job that has not used up its own time is stopped, and the machine is blamed."""
        return 10 * self.seconds + 60


@dataclass(frozen=True)
class Argument:
    """One argument of a judged call, in a form that keeps `np.float32(2)` and `2.0` apart."""

    value: Any = None
    array: np.ndarray | None = None

    @classmethod
    def of(cls, value: object) -> "Argument":
        if isinstance(value, np.ndarray | np.generic):
            return cls(array=np.asarray(value))
        return cls(value=value)

    def unpack(self) -> Any:
        if self.array is None:
            return tuple(self.value) if isinstance(self.value, list) else self.value
        return self.array[()] if self.array.ndim == 0 else self.array


@dataclass(frozen=True)
class Invocation:
    arguments: tuple[Argument, ...]
    # These four are for the emulator only.
    muted: bool = False  # launches do nothing. Implies `extra`, and comes after every other invocation
    extra: bool = False  # only for the judge's proofs: it prints nothing, and its failure does not end the job
    watched: bool = False  # record each launch's effect
    replacements: tuple[Replacement, ...] = ()  # for a watched call
    # It meets an earlier call's memory: the same array objects while their shapes stay, and freed device addresses.
    refilled: bool = False


@dataclass(frozen=True)
class Cpp:
    """What a job needs beyond its source when that is CUDA C++."""

    other_files: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # for nvcc
    declaration: str = ""  # of the job's function
    gpu_cuda: int = 0  # the newest CUDA that the GPU runs; the runner sets it
    gpus: int = 1  # of the emulated machine
    input_file: str = ""  # the program's standard input


@dataclass(frozen=True)
class Job:
    """A program to run as `__main__`, or with `function` set, to import and then call."""

    source: str
    filename: str = "<cell>"
    folder: str | None = None  # the working folder; None for an empty one
    debug: bool = False
    architecture: int | None = None
    function: str | None = None
    harness: str = ""  # source that defines `harness`
    outputs: tuple[str, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    arguments: tuple[str, ...] = ()  # of the command line
    cpp: Cpp | None = None
    blocks: Blocks = "all"  # which of a launch's blocks the emulator checks in full
    probes: Probes = NO_PROBES
    files: dict[str, bytes] = field(default_factory=dict)  # copied into a new working folder, in place of `folder`
    tolerated: tuple[Kind, ...] = ()  # findings that do not end the job
    is_brief: bool = False  # it is stopped after a third of the time limit, since the judge can do without it

    @property
    def program(self) -> str:
        return without_magic(self.source)


@dataclass(frozen=True)
class Progress:
    """What a worker says about a job that is still running. Each replaces the one before."""

    activity: str = ""  # such as "`multiply`: block 1,200 of 4,096"
    findings: tuple[Finding, ...] = ()  # those that are already certain


@dataclass(frozen=True)
class Report:
    """From the worker: one for the program's body, then one for each call, and any number that hold `progress`."""

    call: Call = field(default_factory=Call)
    last: bool = False
    machine_error: str | None = None  # why the worker could not get ready; never the program's fault
    progress: Progress | None = None
    built: bool = False  # a C++ program has been compiled, and its time starts now
    listing: str = ""  # of a C++ program, with all its files


@dataclass(frozen=True)
class Ending:
    """From the supervisor, once the worker and everything that it started are gone."""

    status: int  # the exit status, or minus the signal
    limit: Literal["time", "memory", "processes"] | None = None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
