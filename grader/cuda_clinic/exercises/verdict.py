"""The judge's result for one answer."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from cuda_clinic.findings import Backend, Finding
from cuda_clinic.trace import Coverage, Trace

Status = Literal["passed", "failed", "missing", "unchecked"]
# The grounds for failing that are neither a finding nor a rule, each with a few words for it.
REASONS = {
    "values": "wrong values",
    "shape": "wrong shape",
    "dtype": "wrong dtype",
    "error": "raised an exception",
    "no-function": "function not defined",
    "not-from-kernel": "result not from a kernel",
    "needs": "needs another criterion",
}


@dataclass(frozen=True)
class Mismatch:
    """An output that differs from the reference."""

    output: str
    expected: np.ndarray
    actual: np.ndarray
    wrong: np.ndarray | None = None  # which elements differ; None when the shapes or types already do
    image: bool = False


@dataclass(frozen=True)
class Example:
    """A call that failed."""

    inputs: dict[str, np.ndarray]
    mismatch: Mismatch | None


@dataclass(frozen=True, kw_only=True)
class CriterionResult:
    """How an answer did on one criterion. Students may read all of it."""

    id: str
    title: str
    status: Status
    max_points: float
    message: str = ""  # why it has not passed
    reasons: tuple[str, ...] = ()
    hidden: bool = False  # it has hidden inputs too
    provisional: bool = False  # it passed, but its hidden inputs are not here, so grading may still fail it

    @property
    def points(self) -> float | None:
        if self.status == "unchecked":
            return None
        return self.max_points if self.status == "passed" else 0

    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"points": self.points}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """`unchecked` means that nothing was proved either way: it has no points, and `message` says why.

    `reasons` holds every ground for failing, the one that `message` explains first. Each is a finding's kind,
    "rule:ID", or one of REASONS.

    An exercise with criteria has passed when all have, and is unchecked while any is. So a failed one may have points.
    """

    exercise: str
    status: Status
    max_points: float
    backend: Backend  # where the values that decided it were computed
    device: str = ""
    seed: int = 0
    lesson_version: str = ""
    message: str = ""  # plain text with names in `backticks`
    symptom: str = ""  # the same failure as seen without the findings: a wrong value or an error, if there was one
    symptom_example: Example | None = None  # where that was seen, if not on `inputs`
    reasons: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    source: str = ""  # the answer as its cell holds it, which is what the findings' lines count in
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # of the call that failed
    mismatch: Mismatch | None = None
    trace: Trace = field(default_factory=Trace)  # of the call that failed, or else of the first
    stdout: str = ""
    calls: int = 0  # how many inputs were judged
    coverage: Coverage = field(default_factory=Coverage)  # of the emulator's runs on those inputs
    machine_fault: bool = False  # unchecked because of the machine, so another try may succeed
    criteria: tuple[CriterionResult, ...] = ()  # none for an exercise that declares none
    on_edge_input: bool = False  # `inputs` came from the exercise's `edge_inputs`

    @property
    def points(self) -> float | None:
        return None if self.status == "unchecked" else self.proved_points

    @property
    def proved_points(self) -> float:
        """The points of the criteria that passed: the least that an unchecked answer deserves."""
        if self.status == "passed":
            return self.max_points
        return round(sum(criterion.points or 0 for criterion in self.criteria), 9)

    def summary(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        names = ("status", "points", "max_points", "backend", "device", "seed", "lesson_version", "message", "reasons")
        fields = {name: getattr(self, name) for name in names} | {"coverage": asdict(self.coverage)}
        fields["criteria"] = [criterion.summary() for criterion in self.criteria]
        return {"id": self.exercise, **fields, "findings": [finding.summary() for finding in self.findings]}
