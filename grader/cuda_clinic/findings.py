"""Finding and Run: the plain data that every layer shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from cuda_clinic.listing import locate
from cuda_clinic.trace import Effect, Trace

Backend = Literal["gpu", "emulator", "legacy"]
Severity = Literal["error", "warning"]
Kind = Literal[
    "host-pointer",
    "device-pointer-on-host",
    "invalid-pointer",
    "out-of-bounds",
    "use-after-free",
    "invalid-free",
    "leak",
    "uninitialized-read",
    "non-finite",
    "misaligned",
    "race",
    "barrier-divergence",
    "warp-mask",
    "stream-race",
    "argument-mismatch",
    "layout-mismatch",
    "launch-config",
    "unread-error",
    "compile-error",
    "timeout",
    "crash",
    "unsupported",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_FIGURES = 20  # kept from one run


@dataclass(frozen=True)
class Member:
    """One field of a struct."""

    name: str
    type: str
    offset: int
    size: int


@dataclass(frozen=True)
class Layout:
    """The bytes of one record, as one side sees them. Bytes that no member covers are padding."""

    title: str  # such as "struct Body, in the kernel"
    size: int
    members: tuple[Member, ...] = ()


@dataclass(frozen=True)
class Access:
    """One side of a race."""

    who: str  # such as "thread 3 of block 0" or "stream `second`"
    action: Literal["read", "write", "atomic"]
    line: int | None
    barriers: int = 0  # how many block barriers it had passed
    barrier_before: int | None = None  # the line of the last of them


@dataclass(frozen=True)
class Finding:
    """One fault, with its repeats merged.

    An error is certainly wrong; a warning may be intended. `unsupported` is an error of ours, not the student's.
    Lines count as the editor does in the student's file or cell, also inside a kernel string.
    """

    kind: Kind
    severity: Severity
    line: int | None
    message: str  # a headline, then one sentence a line: the cause before the rule. Names stand in `backticks`.
    related_lines: tuple[int, ...] = ()
    who: str = ""  # such as "thread 0 of block 0, and 1,969 others"
    count: int = 1
    layouts: tuple[Layout, ...] = ()  # for a struct mismatch: the kernel's, then the array's
    accesses: tuple[Access, ...] = ()  # for a race: both sides
    needs_right_values: bool = False  # a warning that the judge makes an error, unless its call's values are right

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def details(self) -> list[str]:
        return self.message.split("\n")[1:]

    @property
    def is_fault(self) -> bool:
        """Whether this proves the program wrong."""
        return self.severity == "error" and self.kind != "unsupported"

    def summary(self, source: str = "") -> dict[str, Any]:
        """The form that `--json` prints. `source` is the run's, and tells the file when there are several."""
        names = ("kind", "severity", "line", "related_lines", "message", "who", "count")
        file, line = locate(source, self.line or 0)
        places = (locate(source, other) for other in self.related_lines)
        own = {"line": line or None, "related_lines": tuple(at for name, at in places if name == file)}
        return {name: getattr(self, name) for name in names} | own | ({"file": file} if file else {})


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Findings without repeats, errors first. An error replaces a warning of its kind on its line."""
    ordered = sorted(findings, key=lambda finding: finding.severity != "error")
    errors = {(finding.kind, finding.line) for finding in ordered if finding.severity == "error"}
    first: dict[object, Finding] = {}
    for finding in ordered:
        if finding.severity == "error" or (finding.kind, finding.line) not in errors:
            first.setdefault((finding.kind, finding.line, finding.headline), finding)
    return tuple(first.values())


@dataclass(frozen=True)
class Call:
    """What one call of an answer's function gave."""

    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    error: str | None = None
    error_line: int | None = None
    findings: tuple[Finding, ...] = ()
    trace: Trace = field(default_factory=Trace)
    device_digests: tuple[str, ...] = ()  # with kernels muted: of what device memory held at each launch
    effects: tuple[Effect, ...] | None = None  # of each launch, if the call was watched and was not too large
    figures: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Run:
    """What happened when a program ran.

    `backend` made `stdout` and `error`. Findings and the trace come from the emulator, whatever the back end.
    """

    backend: Backend
    source: str = ""
    device: str = ""  # the GPU's name, when the back end is "gpu"
    stdout: str = ""
    stderr: str = ""
    error: str | None = None  # the exception that ended the program, as "Type: message", or how its process died
    error_line: int | None = None
    findings: tuple[Finding, ...] = ()
    trace: Trace = field(default_factory=Trace)
    calls: tuple[Call, ...] = ()
    figures: tuple[bytes, ...] = ()  # what Matplotlib showed, as PNG files

    @property
    def unsupported(self) -> bool:
        return any(finding.kind == "unsupported" for finding in self.findings)

    @property
    def faulty(self) -> bool:
        """Whether the program is certainly wrong. The error that an unsupported feature raises does not count."""
        lacks_library = (self.error or "").startswith(("ModuleNotFoundError", "ImportError"))
        stopped_by_us = self.unsupported and (self.backend != "gpu" or lacks_library)
        return any(finding.is_fault for finding in self.findings) or (self.error is not None and not stopped_by_us)


def other_lines(line: int | None, lines: Iterable[int | None]) -> tuple[int, ...]:
    """For `Finding.related_lines`."""
    return tuple(dict.fromkeys(each for each in lines if each and each != line))
