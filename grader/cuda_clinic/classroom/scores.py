"""Each student's final score, or the reason that there is none yet. Export and the report both go by this."""

from collections.abc import Iterator
from dataclasses import dataclass

from nbgrader.api import Gradebook, Student

from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.gradebook import AssignmentBook, Marks
from cuda_clinic.classroom.intake import Filed, read_intake
from cuda_clinic.classroom.results import Result, Results
from cuda_clinic.exercises import load_lesson
from cuda_clinic.exercises.declare import check_id

NO_SUBMISSION = "There is no submission."
UNMARKED = "Written answers await a mark in the formgrader. `--automatic-only` exports the exercises alone."
UNTIMED = "Canvas marked it late before the assignment had a due date here. Collect the zip again, then grade."


@dataclass(frozen=True, slots=True)
class Score:
    student: str
    first_name: str
    last_name: str
    email: str
    late: bool = False
    raw: float | None = None  # before the late penalty; None while `reason` stands
    late_penalty: float = 0
    reason: str = ""
    automatic: float | None = None  # the judge's points for the exercises, whatever marks and penalties make of them

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()

    @property
    def points(self) -> float | None:
        return None if self.raw is None else round(max(0, self.raw - self.late_penalty), 6)


class Scoresheet:
    """One assignment's scores. Hold the course's lock while it is in use: it brings late penalties up to date."""

    def __init__(self, course: Course, gradebook: Gradebook, assignment: str, automatic_only: bool = False) -> None:
        self.lesson = load_lesson(course.folder("source", assignment))
        self.intake = read_intake(course, assignment)
        self._course, self._db = course, gradebook.db
        self._book = AssignmentBook(course, gradebook, assignment)
        self._results = Results(course, assignment)
        checks = {check_id(exercise.id) for exercise in self.lesson.exercises}
        self._automatic = [name for name in self._book.max_scores if name in checks]
        self._counted = self._automatic if automatic_only else list(self._book.max_scores)
        self.max_points = sum(self._book.max_scores[name] for name in self._counted)
        self.automatic_max = sum(exercise.points for exercise in self.lesson.exercises)

    def __iter__(self) -> Iterator[tuple[Score, Result | None]]:
        """Every student of the course, with their result if it is up to date."""
        columns = (Student.id, Student.first_name, Student.last_name, Student.email)
        people = {student: [part or "" for part in parts] for student, *parts in self._db.query(*columns)}
        submitters = set(self._course.students(self.lesson.name))
        for student in sorted(submitters | people.keys()):
            first_name, last_name, email = people.get(student, ("", "", ""))
            filed = self.intake.students.get(student, Filed("folder"))
            result, reason = self._result(student) if student in submitters else (None, filed.doubt or NO_SUBMISSION)
            marks = self._book.marks(student) if result else None
            raw, penalty = None, 0.0
            if result:
                reason = self._objection(result, marks, filed)
            if marks and not reason:
                raw, penalty = self._total(marks)
            late = filed.late or bool(marks and marks.late)
            automatic = result.points if result else None
            yield Score(student, first_name, last_name, email, late, raw, penalty, reason, automatic), result

    def _result(self, student: str) -> tuple[Result | None, str]:
        result = self._results.read(student)
        if result is None:
            return None, "It is not graded. Run `clinic grade`."
        if stale := self._results.staleness(result, self.lesson.version):
            return None, f"Since it was graded, {stale}. Run `clinic grade`."
        return result, ""

    def _objection(self, result: Result, marks: Marks | None, filed: Filed) -> str:
        """Why the gradebook's total is not to be given out yet; empty when it is."""
        if marks is None or not result.agrees_with({name: grade.auto_score for name, grade in marks.grades.items()}):
            return "The gradebook does not hold what grading found. Run `clinic grade`."
        if filed.late and self._book.has_due_date and not (filed.stamp or marks.timed):
            return UNTIMED
        unchecked = [check_id(verdict.exercise) for verdict in result.verdicts if verdict.points is None]
        if not marks.by_hand(self._automatic):
            if filed.doubt:
                return filed.doubt
            if not result.verdicts or not marks.by_hand(unchecked):
                remedy = "Grade it again." if result.machine_fault else "Mark it in the formgrader."
                return " ".join([*result.flags, remedy])
            marking_settled_it = unchecked and len(result.flags) == len(unchecked)
            if marks.flagged and not marking_settled_it:
                return " ".join([*result.flags, "It is flagged: look at it, then clear the flag in the formgrader."])
        grades = {name: marks.grades[name] for name in self._counted}
        if any(grade.manual_score is None and grade.auto_score is None for grade in grades.values()):
            return UNMARKED
        if old := [name for name, grade in grades.items() if grade.needs_manual_grade and marks.by_hand([name])]:
            return f"The mark for {', '.join(old)} is older than the grading. Confirm it in the formgrader."
        return ""

    def _total(self, marks: Marks) -> tuple[float, float]:
        """The counted cells' points, and their share of the late penalty."""
        raw = sum(marks.grades[name].score for name in self._counted)
        whole = sum(grade.score for grade in marks.grades.values())
        return raw, marks.late_penalty * raw / whole if whole else 0
