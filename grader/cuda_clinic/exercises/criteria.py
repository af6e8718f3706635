"""Partial credit: which groups of inputs an exercise's criteria need, and what the groups' verdicts add up to.

Each group is judged as a whole exercise is, in processes of its own. So a crash in one costs no other, and each has
its own proof that the kernels did the work.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.declare import Criterion, Exercise, Inputs, Rule
from cuda_clinic.exercises.lessons import LessonFolder
from cuda_clinic.exercises.trial import Trial
from cuda_clinic.exercises.verdict import REASONS, CriterionResult, Verdict
from cuda_clinic.findings import distinct
from cuda_clinic.trace import Coverage

_TELLING_SIZE = 32  # elements; in smaller arrays, the host's work can pass for a kernel's
_WORST_FIRST = ("failed", "unchecked", "passed")


@dataclass(frozen=True)
class Group:
    """Inputs that are judged together."""

    exercise: Exercise  # with these inputs in place of its own
    criteria: tuple[Criterion, ...] = ()  # those that the group decides
    hidden: bool = False

    @property
    def rules(self) -> list[Rule]:
        return [*self.exercise.rules, *(rule for criterion in self.criteria for rule in criterion.rules)]

    def seed(self, public: int) -> int:
        """With the public seed, hidden inputs would begin with the values that a failure shows."""
        return int.from_bytes(hashlib.sha256(f"hidden {public}".encode()).digest()[:6]) if self.hidden else public


@dataclass(frozen=True)
class Tried:
    group: Group
    verdict: Verdict  # before any criterion's rules
    trial: Trial | None = None  # None when it could not be finished

    @property
    def is_tiny(self) -> bool:
        if self.trial is None:
            return False
        arrays = (array for case in self.trial.cases for array in (*case.arrays(), *case.expected.values()))
        return all(array.size < _TELLING_SIZE for array in arrays)


def groups_of(lesson: LessonFolder, exercise: Exercise) -> list[Group]:
    """The public groups in the order of their criteria, then the hidden ones that the lesson has."""

    def on(inputs: Inputs) -> Exercise:
        if inputs == exercise.inputs:
            return exercise
        edges = next(
            (each.edge_inputs for each in exercise.criteria if each.inputs == inputs and each.edge_inputs), None
        )
        return replace(exercise, inputs=inputs, large_inputs=None, sampled_inputs=None, edge_inputs=edges)

    sharing: dict[Inputs, list[Criterion]] = {}
    for criterion in exercise.criteria:
        sharing.setdefault(criterion.inputs or exercise.inputs, []).append(criterion)
    groups = [Group(on(inputs), tuple(criteria)) for inputs, criteria in sharing.items()] or [Group(exercise)]
    for criterion in exercise.criteria:
        for hidden in lesson.hidden:
            if (hidden.exercise, hidden.criterion) == (exercise.id, criterion.id):
                stricter = replace(criterion, rules=(*criterion.rules, *hidden.rules))
                groups.append(Group(on(hidden.inputs), (stricter,), hidden=True))
    return groups


def add_up(exercise: Exercise, blank: Verdict, tried: Sequence[Tried], absent: str, show_hidden: bool) -> Verdict:
    """`absent` says why a criterion whose hidden inputs were not tried is unchecked. With none, it is provisional."""
    verdicts: dict[str, Verdict] = {}
    results: dict[str, CriterionResult] = {}
    with_hidden = {criterion.id for each in tried if each.group.hidden for criterion in each.group.criteria}
    untried = {criterion.id for criterion in exercise.criteria if criterion.hidden} - with_hidden
    for criterion, result in zip(exercise.criteria, blank.criteria, strict=True):
        evidence = [
            _redacted(verdict, source.group, blank) if source.group.hidden and not show_hidden else verdict
            for source, verdict in _evidence(criterion, tried)
        ]
        evidence += [_unmet(results[other], blank) for other in criterion.needs if results[other].status != "passed"]
        is_open = criterion.id in untried or bool(untried and criterion.free_of)
        if is_open and absent:
            evidence.append(replace(blank, message=absent))
        worst = verdicts[criterion.id] = min(evidence, key=lambda verdict: _WORST_FIRST.index(verdict.status))
        passed = worst.status == "passed"
        results[criterion.id] = replace(
            result,
            status=worst.status,
            message="" if passed else worst.message,
            reasons=worst.reasons,
            provisional=passed and (is_open or any(results[other].provisional for other in criterion.needs)),
        )
    shown = [each.verdict for each in tried if show_hidden or not each.group.hidden]
    return replace(_whole(verdicts, tuple(results.values()), shown), seed=blank.seed)


def _evidence(criterion: Criterion, tried: Sequence[Tried]) -> Iterator[tuple[Tried, Verdict]]:
    """What each group says about a criterion. All of it must be a pass."""
    for each in tried:
        for own in each.group.criteria:
            if own.id == criterion.id:
                yield each, _with_rules(each, own)
                if each.is_tiny:
                    yield from ((other, other.verdict) for other in tried if "not-from-kernel" in other.verdict.reasons)
    for each in tried if criterion.free_of else ():
        faults = [fault for fault in each.trial.tolerated if fault.reason in criterion.free_of] if each.trial else []
        if each.trial and faults:
            yield each, each.trial.failing(replace(each.verdict, inputs={}, mismatch=None), faults)
        elif each.verdict.status == "unchecked":
            yield each, each.verdict


def _with_rules(tried: Tried, criterion: Criterion) -> Verdict:
    try:
        return tried.trial.with_rules(tried.verdict, criterion.rules) if tried.trial else tried.verdict
    except ClinicError as error:  # a mistake in a rule
        return replace(tried.verdict, status="unchecked", message=str(error))


def _redacted(verdict: Verdict, group: Group, blank: Verdict) -> Verdict:
    """Built from the blank verdict, since an answer can put its input into any text, line number or count."""
    safe = replace(blank, status=verdict.status, backend=verdict.backend, device=verdict.device)
    if verdict.status != "failed":
        message = "A hidden input could not be checked. The instructor's `clinic check --show-hidden` says why."
        return replace(safe, message=message, machine_fault=verdict.machine_fault)
    reason = verdict.reasons[0]
    rules = {f"rule:{rule.id}": rule.message for rule in group.rules}
    cause = f". {rules[reason]}" if reason in rules else f": {REASONS.get(reason, f'`{reason}`')}."
    return replace(safe, message=f"It fails on a hidden input{cause}", reasons=(reason,))


def _unmet(needed: CriterionResult, blank: Verdict) -> Verdict:
    message = f'It counts only once "{needed.title}" has passed.'
    return replace(blank, status=needed.status, message=message, reasons=("needs",) * (needed.status == "failed"))


def _whole(verdicts: dict[str, Verdict], results: tuple[CriterionResult, ...], groups: Sequence[Verdict]) -> Verdict:
    """The first criterion that decides the status supplies the message, the input and the pictures."""
    first = min(results, key=lambda result: ("unchecked", "failed", "passed").index(result.status))
    told, calls = verdicts[first.id], sum(group.calls for group in groups)
    decider = next((group for group in groups if group.backend == "gpu" and group.device), groups[0])
    return replace(
        told,
        message=f"{first.title}: {told.message}" if first.message else f"Right on every input: {calls} tried.",
        symptom=told.symptom and f"{first.title}: {told.symptom}",
        reasons=tuple(dict.fromkeys(reason for result in (first, *results) for reason in result.reasons)),
        findings=distinct(finding for verdict in (told, *groups) for finding in verdict.findings),
        backend=decider.backend,
        device=decider.device,
        calls=calls,
        coverage=sum((group.coverage for group in groups), Coverage()),
        machine_fault=any(verdict.machine_fault for verdict in verdicts.values()),
        criteria=results,
    )
