"""What an instructor decides: the due date, extensions, and that held work may stand as it is."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cuda_clinic.classroom.collect.filing import finish_filing
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.history import State
from cuda_clinic.classroom.intake import write_intake
from cuda_clinic.classroom.standing import Standings
from cuda_clinic.errors import ClinicError


@dataclass(frozen=True)
class Effect:
    """How a decision changed one submission's standing."""

    student: str
    previous_standing: State
    previous_score: float | None
    previous_reason: str
    standing: State
    score: float | None
    reason: str


@dataclass
class Decision:
    """The assignment's deadlines afterwards, in UTC, and what changed."""

    assignment: str
    due: datetime | None = None
    extensions: dict[str, datetime] = field(default_factory=dict)  # each student's own due date
    effects: list[Effect] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def deadlines(course: Course, assignment: str) -> Decision:
    course.require(assignment)
    with course.open(only_reading=True) as gradebook:
        return _with_deadlines(Decision(assignment), Standings(course, gradebook, assignment))


def set_due(course: Course, assignment: str, due: datetime | None) -> Decision:
    with _deciding(course, assignment, None) as (standings, _, decision):
        if standings.book.extensions() and due is None:
            raise ClinicError("Extensions count from the due date. Remove them first, with `clinic extend --none`.")
        standings.book.set_due(due)
        decision.warnings += standings.untimed_warnings()
        if due and not standings.book.has_late_penalty:
            decision.warnings.append(
                "Late work loses no points until nbgrader_config.py sets a penalty, such as "
                'c.LateSubmissionPlugin.penalty_method = "zero".'
            )
        if standings.book.extensions():
            decision.warnings.append("Extensions count from the due date, so they have moved with it.")
    return decision


def extend(course: Course, assignment: str, students: Sequence[str], to: timedelta | datetime) -> Decision:
    """Replace the students' extensions with one of this length, or up to this time."""
    with _deciding(course, assignment, students) as (standings, submitters, decision):
        due = standings.book.due
        if due is None and to:
            raise ClinicError(f"{assignment} has no due date to extend. Set one with `clinic due`.")
        extension = to if isinstance(to, timedelta) else to - (due or to)
        if extension < timedelta(0):
            raise ClinicError(f"An extension cannot end before the due date, which is {due} UTC.")
        for student in submitters:
            standings.book.extend(student, extension)
            filed = standings.intake.students.get(student)
            if extension and filed and filed.late and not filed.submitted:
                decision.warnings.append(f"Canvas does not say how late {student} was, so any extension covers it.")
    return decision


def accept(course: Course, assignment: str, students: Sequence[str]) -> Decision:
    """Let the collected attempt, its time, its automatic scores and its marks stand as they are."""
    with _deciding(course, assignment, students) as (standings, submitters, decision):
        if ungraded := [student for student in submitters if standings.of(student).state == "ungraded"]:
            raise ClinicError(
                f"The work of {', '.join(ungraded)} is not graded as it is now. Run `clinic grade` first."
            )
        for student in submitters:
            if standings.of(student).state != "held":
                decision.warnings.append(f"Nothing of {student}'s was held back.")
            standings.book.accept(student)
            if filed := standings.intake.students.get(student):
                filed.doubt, filed.old_time = "", False
        write_intake(course, assignment, standings.intake)
        for student in submitters:
            if (standing := standings.of(student)).state == "held":
                decision.warnings.append(f"{student} is still held back. {standing.reason}")
    return decision


@contextmanager
def _deciding(
    course: Course, assignment: str, students: Sequence[str] | None
) -> Iterator[tuple[Standings, list[str], Decision]]:
    """Gives the ids that the students' work is kept under (None is everyone), and notes what the block changes."""
    course.require(assignment)
    with course.open() as gradebook:
        finish_filing(course, assignment)
        standings, decision = Standings(course, gradebook, assignment), Decision(assignment)
        everyone = standings.everyone()
        for student in set(students or ()) - everyone:
            close = difflib.get_close_matches(student, everyone, 3)
            remedy = f"Did you mean {' or '.join(close)}?" if close else "`clinic export` lists the ids."
            raise ClinicError(f"The course has no student {student}. {remedy} `nbgrader db student add ID` adds one.")
        submitters = sorted(
            set(map(standings.submitter, course.students(assignment) if students is None else students))
        )
        before = [standings.of(student) for student in submitters]
        yield standings, submitters, decision
        for old in before:
            new = standings.of(old.student)
            if (old.state, old.points, old.reason) != (new.state, new.points, new.reason):
                effect = Effect(old.student, old.state, old.points, old.reason, new.state, new.points, new.reason)
                decision.effects.append(effect)
        standings.store_penalties()
        _with_deadlines(decision, standings)


def _with_deadlines(decision: Decision, standings: Standings) -> Decision:
    if due := standings.book.due:
        decision.due = due
        decision.extensions = {student: due + extra for student, extra in standings.book.extensions().items()}
    return decision
