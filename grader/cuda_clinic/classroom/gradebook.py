"""Write one assignment's scores into nbgrader's gradebook, leaving what people entered as it is.

nbgrader's own helpers commit once for each cell, and its relationships scan whole tables. Here a student is one
transaction, and every query uses an index, so the time for each does not grow with the class.
"""

import datetime
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nbgrader.api import (
    Comment,
    Grade,
    Gradebook,
    MissingEntry,
    Student,
    SubmittedAssignment,
    SubmittedNotebook,
    new_uuid,
)
from nbgrader.plugins import LateSubmissionPlugin
from nbgrader.preprocessors import AssignLatePenalties

from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.handout import regenerate_advice
from cuda_clinic.errors import ClinicError

NO_RESPONSE = "No response."


@dataclass(frozen=True)
class Marks:
    """One student's rows of the gradebook."""

    grades: dict[str, Any]  # by grade id
    flagged: bool
    late: bool
    late_penalty: float
    timed: bool

    def by_hand(self, names: list[str]) -> bool:
        return all(self.grades[name].manual_score is not None for name in names)


class AssignmentBook:
    """The gradebook's rows for one assignment. Cells are named by their grade ids."""

    def __init__(self, course: Course, gradebook: Gradebook, assignment: str) -> None:
        try:
            row = gradebook.find_assignment(assignment)
        except MissingEntry:
            raise ClinicError(f"{assignment} is not in the gradebook. {regenerate_advice(assignment)}") from None
        if len(row.notebooks) != 1:
            raise ClinicError(
                f"A lesson has one notebook, but the gradebook has {len(row.notebooks)} for {assignment}."
            )
        (notebook,) = row.notebooks
        graded = notebook.grade_cells + notebook.task_cells
        self.max_scores: dict[str, float] = {cell.name: cell.max_score for cell in graded}
        self._graded = {cell.id: cell.name for cell in graded}
        self._commented = {cell.id: cell.name for cell in notebook.solution_cells + notebook.task_cells}
        self._assignment_id, self._notebook_id = row.id, notebook.id
        self.has_due_date = row.duedate is not None
        self._db = gradebook.db
        self._late_plugin = _late_plugin(course)

    def marks(self, student: str) -> Marks | None:
        """None unless every graded cell has its row. It brings the late penalty up to date."""
        if not (rows := self._find(student)):
            return None
        submission, notebook = rows
        columns = (Grade.cell_id, Grade.auto_score, Grade.manual_score, Grade.needs_manual_grade, Grade.score)
        found = self._db.query(*columns).filter(Grade.cell_id.in_(self._graded), Grade.notebook_id == notebook.id)
        grades = {self._graded[row.cell_id]: row for row in found}
        flagged, timed = bool(notebook.flagged), submission.timestamp is not None
        late = self._is_late(submission)
        penalty = self.refresh_penalty(student)[1] if late or notebook.late_submission_penalty else 0
        return Marks(grades, flagged, late, penalty, timed) if len(grades) == len(self._graded) else None

    def auto_scores(self, student: str) -> dict[str, float | None]:
        rows = self._find(student)
        return {name: grade.auto_score for name, grade in self._grades(rows[1]).items()} if rows else {}

    def unmarked(self, student: str) -> list[str]:
        """The cells that await a person."""
        rows = self._find(student)
        return sorted(name for name, grade in self._grades(rows[1]).items() if grade.needs_manual_grade) if rows else []

    def blank(self, students: Iterable[str]) -> None:
        """Take automatic scores back, so that none is stale while its successor is awaited."""
        for student in students:
            if rows := self._find(student):
                rows[1].late_submission_penalty = None
                for grade in self._grades(rows[1]).values():
                    grade.auto_score = None
                    grade.needs_manual_grade |= grade.manual_score is None
        self._db.commit()

    def save(
        self,
        student: str,
        timestamp: datetime.datetime | None,
        scores: Mapping[str, float | None],
        changed: Collection[str],
        flagged: bool | None,
    ) -> tuple[list[str], float]:
        """Store the scores that are known. `flagged` None leaves the formgrader's flag as a person set it.

        Return the `changed` cells whose manual marks now need another look, and the late penalty.
        """
        submission, notebook = self._find(student) or self._create(student)
        submission.timestamp = timestamp
        if flagged is not None:
            notebook.flagged = flagged
        grades = self._grades(notebook)
        outdated = [name for name, grade in grades.items() if grade.manual_score is not None and name in changed]
        for name, grade in grades.items():
            grade.auto_score = scores.get(name)
            if grade.manual_score is None:
                grade.needs_manual_grade = grade.auto_score is None
            elif name in outdated:
                grade.needs_manual_grade = True
        for name, comment in self._comments(notebook).items():
            comment.auto_comment = NO_RESPONSE if scores.get(name) == 0 else None
        penalty = self._penalise(submission, notebook)
        self._db.commit()
        return sorted(outdated), penalty

    def withdraw(self, student: str) -> None:
        """Remove a blanked submission, unless it holds something that a person entered."""
        if not (rows := self._find(student)):
            return
        submission, notebook = rows
        grades, comments = self._grades(notebook).values(), self._comments(notebook).values()
        entered = [submission.extension, *(comment.manual_comment for comment in comments)]
        entered += [mark for grade in grades for mark in (grade.manual_score, grade.extra_credit)]
        if all(value is None for value in entered):
            for row in (*grades, *comments, notebook, submission):
                self._db.delete(row)
        self._db.commit()

    def refresh_penalty(self, student: str) -> tuple[float, float]:
        """Apply today's due date, extension and marks. Return the late penalty before and after."""
        if not (rows := self._find(student)):
            return 0, 0
        before = rows[1].late_submission_penalty or 0
        after = self._penalise(*rows)
        self._db.commit()
        return before, after

    def _is_late(self, submission: SubmittedAssignment) -> bool:
        return self.has_due_date and submission.total_seconds_late > 0

    def _penalise(self, submission: SubmittedAssignment, notebook: SubmittedNotebook) -> float:
        penalty = None
        if self._is_late(submission):
            self._db.flush()
            score = sum(grade.score for grade in self._grades(notebook).values())
            try:
                penalty = self._late_plugin.late_submission_penalty(
                    submission.student_id, score, submission.total_seconds_late
                )
                penalty = None if penalty is None else min(max(float(penalty), 0), score)
            except Exception as error:
                raise ClinicError(f"Mend the course's late plugin. It raised {error!r}.") from error
        notebook.late_submission_penalty = penalty
        return penalty or 0

    def _find(self, student: str) -> tuple[SubmittedAssignment, SubmittedNotebook] | None:
        return (
            self._db.query(SubmittedAssignment, SubmittedNotebook)
            .filter(SubmittedAssignment.assignment_id == self._assignment_id, SubmittedAssignment.student_id == student)
            .filter(SubmittedNotebook.notebook_id == self._notebook_id)
            .filter(SubmittedNotebook.assignment_id == SubmittedAssignment.id)
            .one_or_none()
        )

    def _create(self, student: str) -> tuple[SubmittedAssignment, SubmittedNotebook]:
        if self._db.query(Student.id).filter_by(id=student).first() is None:
            self._db.add(Student(id=student))
        submission = SubmittedAssignment(id=new_uuid(), assignment_id=self._assignment_id, student_id=student)
        notebook = SubmittedNotebook(id=new_uuid(), assignment_id=submission.id, notebook_id=self._notebook_id)
        self._db.add_all([submission, notebook])
        self._db.add_all(Grade(cell_id=cell, notebook_id=notebook.id) for cell in self._graded)
        self._db.add_all(Comment(cell_id=cell, notebook_id=notebook.id) for cell in self._commented)
        self._db.flush()
        return submission, notebook

    def _grades(self, notebook: SubmittedNotebook) -> dict[str, Grade]:
        rows = self._db.query(Grade).filter(Grade.cell_id.in_(self._graded), Grade.notebook_id == notebook.id)
        return {self._graded[row.cell_id]: row for row in rows}

    def _comments(self, notebook: SubmittedNotebook) -> dict[str, Comment]:
        rows = self._db.query(Comment).filter(Comment.cell_id.in_(self._commented), Comment.notebook_id == notebook.id)
        return {self._commented[row.cell_id]: row for row in rows}


def _late_plugin(course: Course) -> LateSubmissionPlugin:
    sys.path.insert(0, str(course.root))  # where nbgrader looks for a course's own plugin
    try:
        stage = AssignLatePenalties(config=course.config)
        stage.init_plugin()
    except Exception as error:
        raise ClinicError(f"The course's late plugin cannot be loaded: {error}") from error
    finally:
        sys.path.remove(str(course.root))
    return stage.plugin_inst
