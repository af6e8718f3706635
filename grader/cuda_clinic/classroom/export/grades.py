"""Scores out of the gradebook: into the instructor's Canvas or Moodle grade file, or as a plain CSV."""

import csv
import io
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cuda_clinic.classroom.collect.matching import Register
from cuda_clinic.classroom.collect.roster import Person, Roster
from cuda_clinic.classroom.collect.tables import Row, as_text, number, squash, words
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export.gradefile import GradeColumn, find_grade_column, scale_factor, spell
from cuda_clinic.classroom.export.output import replacing
from cuda_clinic.classroom.intake import Intake
from cuda_clinic.classroom.scores import NO_SUBMISSION, Score, Scoresheet
from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

PLAIN_HEADER = (
    *("assignment", "student_id", "last_name", "first_name", "email"),
    *("score", "max_score", "automatic_score", "automatic_max", "raw_score", "late_penalty", "late", "note"),
)
NO_ROW = "The grade file has no row for this student. Collect again with it as --roster, or enter the score by hand."


@dataclass(frozen=True)
class Line:
    """What was written for one student."""

    student: str
    score: float | None
    reason: str = ""  # why nothing was


@dataclass
class Export:
    assignment: str
    output: str
    max_points: float
    column: str = "score"
    students: list[Line] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return asdict(self)


def export(
    course: Course,
    assignment: str,
    output: Path,
    into: Roster | None = None,
    *,
    column: str | None = None,
    scale: bool | None = None,
    automatic_only: bool = False,
) -> Export:
    course.require(assignment)
    if into is None and (column or scale):
        raise ClinicError("--column and --scale are about the platform's grade file. Name it with --into.")
    with course.lock(), course.gradebook() as gradebook:
        sheet = Scoresheet(course, gradebook, assignment, automatic_only)
        scores = {score.student: score for score, _ in sheet}
        register = Register(gradebook, sheet.intake)
    done = Export(assignment, str(output), sheet.max_points)
    if into is None:
        content = _plain(done, list(scores.values()), sheet.automatic_max)
    else:
        target = find_grade_column(into, (assignment, sheet.lesson.declared.title), column, sheet.max_points)
        _Filler(done, into, target, scale_factor(target, sheet.max_points, scale)).fill(scores, register, sheet.intake)
        content = into.table.to_bytes()
    if strays := sum(not problem.student for problem in sheet.intake.problems):
        done.warnings.append(f"Collected files that belong to no student: {strays}. `clinic report` lists them.")
    with replacing(output) as draft:
        draft.write_bytes(content)
    return done


def is_plain_export(path: Path) -> bool:
    """Whether the file is one that we wrote, and so may be written over."""
    titles = re.split("[,;\t]", decode(path.read_bytes()).text, maxsplit=2)[:2]
    return [squash(title) for title in titles] == ["assignment", "studentid"]


def _plain(done: Export, scores: list[Score], automatic_max: float) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(PLAIN_HEADER)
    for score in scores:
        who = (done.assignment, score.student, score.last_name, score.first_name, score.email)
        penalty = None if score.raw is None else score.late_penalty
        values = (score.points, done.max_points, score.automatic, automatic_max, score.raw, penalty)
        numbers = ["" if value is None else spell(value) for value in values]
        writer.writerow([*map(as_text, who), *numbers, "yes" if score.late else "", as_text(score.reason)])
        done.students.append(Line(score.student, score.points, score.reason))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # without the mark, Excel misreads names


@dataclass
class _Filler:
    done: Export
    sheet: Roster
    column: GradeColumn
    factor: float

    def fill(self, scores: dict[str, Score], register: Register, intake: Intake) -> None:
        self._state_maximum()
        rows = [(row, person, register.find(person)) for row, person in self.sheet.members]
        if not any(student for _, _, student in rows):
            raise ClinicError(
                f"No row of {self.sheet.table.path} is a student of {self.done.assignment}. Check that it is this "
                "assignment's file. To link its rows to the submissions, collect again with it as --roster."
            )
        claims = Counter(student for _, student in {(person, student) for _, person, student in rows})
        for row, person, student in rows:
            if student is None:
                line = Line(person.login or person.name or f"line {row.line}", None, NO_SUBMISSION)
            elif claims[student] > 1:
                line = Line(student, None, "Several rows of the grade file fit this student. Enter the score by hand.")
            elif _is_someone_else(row, person, student, intake):
                line = Line(student, None, "The row with this Moodle id has another name. Check the worksheet.")
            else:
                line = self._write(row, scores[student])
            if line.score is None and number(row[self.column.index]) is not None:
                self._warn(f"{line.student}: the file's own {row[self.column.index]} was left in place.")
            self.done.students.append(line)
            self._keep_names_text(row)
        missed = (score for score in scores.values() if score.student not in claims and score.reason != NO_SUBMISSION)
        self.done.students += [Line(score.student, None, NO_ROW) for score in missed]
        if self.sheet.kind == "canvas" and any(score.late_penalty for score in scores.values()):
            self._warn("The scores have late penalties taken off. A late policy in Canvas would take them off again.")

    def _state_maximum(self) -> None:
        self.done.column = self.column.title
        ours, theirs = self.done.max_points, self.column.maximum
        if theirs is None:
            self._warn(f"The file states no maximum. The scores are out of {spell(ours)}.")
        elif self.factor != 1:
            self._warn(f"The scores were scaled from {spell(ours)} points to {spell(theirs)}.")
            self.done.max_points = theirs
        elif spell(theirs) != spell(ours):
            self._warn(f"The scores are out of {spell(ours)}, in a column that is out of {spell(theirs)}.")

    def _write(self, row: Row, score: Score) -> Line:
        before = row[self.column.index]
        if score.points is None:
            return Line(score.student, None, score.reason)
        if before.casefold() in ("ex", "excused", "n/a"):
            return Line(score.student, None, f"The grade file says {before!r}, which was left in place.")
        points = round(score.points * self.factor, 2 if self.factor != 1 else 5)
        if number(before) != points:
            self.column.put(row, points)
            if before not in ("", "-"):
                self._warn(f"{score.student}: {spell(points)} replaces the file's {before}.")
        if self.sheet.kind == "moodle" and self.column.maximum is not None and points > self.column.maximum:
            self._warn(f"{score.student}: {spell(points)} is above the maximum, which Moodle may refuse.")
        return Line(score.student, points)

    def _keep_names_text(self, row: Row) -> None:
        """The platforms go by the id, so a mark before a name does the import no harm."""
        for column in self.sheet.name_columns:
            if len(row[column]) > 1 and (text := as_text(row[column])) != row[column]:
                self.sheet.table.put(row, column, text)

    def _warn(self, text: str) -> None:
        self.done.warnings.append(text)


def _is_someone_else(row: Row, person: Person, student: str, intake: Intake) -> bool:
    """Moodle names a group's folder by the group's id, which may also be some participant's."""
    filed = intake.students.get(student)
    if filed is None or not person.moodle_id or filed.ids.get("moodle") != person.moodle_id:
        return False
    name = [word for word in words(filed.name) if len(word) > 1]
    return bool(name) and not any(word in squash(row.text) for word in name)
