"""Put results into the course, in an order that is safe to stop at any moment.

An old result is taken back before its successor is judged. A new one goes in as the notebook, then the scores, and
last the record. A result counts only while all three agree, so a rerun grades again whatever was half done.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.grade.jobs import Judged
from cuda_clinic.classroom.grade.notebook import marked_notebook
from cuda_clinic.classroom.grade.submission import RECEIPTS, Submission
from cuda_clinic.classroom.gradebook import AssignmentBook
from cuda_clinic.classroom.handout import Handout, regenerate_advice
from cuda_clinic.classroom.results import Result, Results
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder
from cuda_clinic.exercises.declare import check_id
from cuda_clinic.files import write_atomically
from cuda_clinic.findings import Backend


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    """What one run did for one student. Points are the exercises' alone, before any late penalty."""

    student: str
    action: Literal["graded", "regraded", "kept", "withdrawn"]
    points: float | None
    previous_points: float | None = None
    late_penalty: float = 0
    unmarked: tuple[str, ...] = ()  # the written answers that await a mark
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    machine_fault: bool = False


class Recorder:
    """One assignment's results, in the gradebook, the records and the autograded folder."""

    def __init__(self, course: Course, lesson: LessonFolder, handout: Handout, book: AssignmentBook) -> None:
        self.course, self.lesson, self.handout, self.book = course, lesson, handout, book
        self.results = Results(course, lesson.name)
        for exercise in lesson.exercises:
            if book.max_scores.get(check_id(exercise.id)) != exercise.points:
                raise ClinicError(
                    f"exercises.py gives {exercise.id} {exercise.points:g} points, and the gradebook does not. "
                    f"Give its test cell the same points. {regenerate_advice(lesson.name)}"
                )

    def holds(self, result: Result) -> bool:
        """Whether the result is final, up to date and stored in full."""
        stored = self.book.auto_scores(result.student)
        return (
            bool(stored)
            and result.agrees_with(stored)
            and not result.machine_fault
            and (self.course.folder("autograded", self.lesson.name, result.student) / self.handout.file).is_file()
            and not self.results.staleness(result, self.lesson.version)
        )

    def take_back(self, students: Sequence[str]) -> None:
        self.book.blank(students)
        for student in students:
            self._remove("feedback", student)
            self._remove("autograded", student)
            self.results.retire(student)

    def keep(self, result: Result) -> Row:
        before, penalty = self.book.refresh_penalty(result.student)
        changes = (f"late penalty: {before:g} -> {penalty:g}",) if before != penalty else ()
        if changes:
            self._remove("feedback", result.student)
        return self._row(result, "kept", result, penalty, changes)

    def withdraw(self, student: str) -> Row:
        """Call it after `take_back`."""
        previous = self.results.read_retired(student)
        self.book.withdraw(student)
        self.results.forget_retired(student)
        return Row(
            student=student, action="withdrawn", points=None, previous_points=previous.points if previous else None
        )

    def store(
        self, student: str, submission: Submission, judged: list[Judged], backend: Backend, seed: int, sandboxed: bool
    ) -> Row:
        """Call it after `take_back`."""
        verdicts = tuple(one.verdict for one in judged)
        unchecked = [f"{one.exercise} is unchecked: {one.message}" for one in verdicts if one.status == "unchecked"]
        result = Result(
            assignment=self.lesson.name,
            student=student,
            digest=submission.digest,
            lesson_version=self.lesson.version,
            backend=backend,
            seed=seed,
            sandboxed=sandboxed,
            file=submission.file,
            answer_digests=submission.answer_digests,
            verdicts=verdicts,
            notes=submission.notes,
            flags=(*submission.flags, *unchecked),
        )
        previous = self.results.read_retired(student)
        self._write_notebook(result, submission, judged)
        outdated, penalty = self._write_scores(result, previous, submission)
        self.results.write(result)
        changes = _changes(previous, result) if previous else []
        changes += [f"{name}: the manual mark is kept, but the answer changed, so look again" for name in outdated]
        return self._row(result, "regraded" if previous else "graded", previous, penalty, changes)

    def _row(
        self,
        result: Result,
        action: Literal["graded", "regraded", "kept"],
        previous: Result | None,
        penalty: float,
        changes: Sequence[str],
    ) -> Row:
        checks = {check_id(exercise.id) for exercise in self.lesson.exercises}
        return Row(
            student=result.student,
            action=action,
            points=result.points,
            previous_points=previous.points if previous else None,
            late_penalty=penalty,
            unmarked=tuple(name for name in self.book.unmarked(result.student) if name not in checks),
            changes=tuple(changes),
            notes=result.notes,
            flags=result.flags,
            machine_fault=result.machine_fault,
        )

    def _write_notebook(self, result: Result, submission: Submission, judged: list[Judged]) -> None:
        folder = self.course.folder("autograded", self.lesson.name, result.student)
        remarks = (*result.flags, *result.notes)
        write_atomically(folder / self.handout.file, marked_notebook(self.handout, submission, judged, remarks))
        for name in RECEIPTS:  # nbgrader's exchange needs them to return feedback
            receipt = self.course.folder("submitted", self.lesson.name, result.student) / name
            if receipt.is_file() and not receipt.is_symlink():
                shutil.copyfile(receipt, folder / name)

    def _write_scores(self, result: Result, previous: Result | None, submission: Submission) -> tuple[list[str], float]:
        scores = {check_id(verdict.exercise): verdict.points for verdict in result.verdicts}
        scores |= {name: 0 for name, text in submission.written.items() if not text}
        old, new = previous.answer_digests if previous else {}, result.answer_digests
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        flagged = bool(result.flags) if result.flags or (previous and previous.flags) else None
        if previous and previous.digest == result.digest:  # the same files, which a person may have dealt with
            changed &= submission.answers.keys()  # prose reads differently once a question is reworded
            flagged = None if previous.flags == result.flags else flagged
        changed |= {check_id(name) for name in changed}
        return self.book.save(result.student, submission.timestamp, scores, changed, flagged)

    def _remove(self, step: Literal["autograded", "feedback"], student: str) -> None:
        folder = self.course.folder(step, self.lesson.name, student)
        if folder.exists():
            shutil.rmtree(folder)


def _changes(previous: Result, result: Result) -> list[str]:
    def statuses(of: Result) -> dict[str, str]:
        return {verdict.exercise: verdict.status for verdict in of.verdicts}

    old, new = statuses(previous), statuses(result)
    pairs = {name: (old.get(name, "no score"), new.get(name, "no score")) for name in new | old}
    return [f"{name}: {before} -> {after}" for name, (before, after) in pairs.items() if before != after]
