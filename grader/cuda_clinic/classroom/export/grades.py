"""Scores out of the gradebook: into the instructor's Canvas or Moodle grade file, or as a plain CSV."""

import csv
import io
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cuda_clinic.classroom.collect.groups import group_id
from cuda_clinic.classroom.collect.matching import Register
from cuda_clinic.classroom.collect.roster import Person, Roster
from cuda_clinic.classroom.collect.tables import Row, as_text, number, squash
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export.gradefile import GradeColumn, find_grade_column, scale_factor, spell
from cuda_clinic.classroom.export.output import replacing
from cuda_clinic.classroom.export.uploads import (
    contradiction,
    is_locked,
    other_assignments,
    stale_columns_warning,
    upload_warnings,
)
from cuda_clinic.classroom.standing import DRAFT, NO_SUBMISSION, NOT_COLLECTED, NOTHING, Standing, Standings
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
    only_column: bool = False,
) -> Export:
    course.require(assignment)
    if into is None and (column or scale or only_column):
        raise ClinicError(
            "--column, --only-column and --scale are about the platform's grade file. Name it with --into."
        )
    with course.open(only_reading=True) as gradebook:
        standings = Standings(course, gradebook, assignment, automatic_only)
        scores = {standing.student: standing for standing in standings.students()}
        standings.store_penalties()
        register = Register(gradebook, standings.intake)
    done = Export(assignment, str(output), standings.max_points, warnings=standings.untimed_warnings())
    drafts = {student for student, standing in scores.items() if DRAFT in standing.notes}
    if into is None:
        content = _plain(done, list(scores.values()), standings.automatic_max)
    else:
        target = find_grade_column(into, (assignment, standings.lesson.declared.title), column, standings.max_points)
        _Filler(done, into, target, scale_factor(target, standings.max_points, scale), standings).fill(scores, register)
        drafts |= {student for _, person in into.members if person.is_draft and (student := register.find(person))}
        if only_column:
            into.table.drop(other_assignments(into, target))
        else:
            done.warnings += stale_columns_warning(into, target)
        done.warnings += upload_warnings(into, output, any(score.late_penalty for score in scores.values()))
        content = into.table.to_bytes()
    done.warnings += [
        f"{line.student}: {DRAFT}" for line in done.students if line.student in drafts and line.score is not None
    ]
    if strays := sum(problem.kind != "note" and not problem.student for problem in standings.intake.problems):
        done.warnings.append(f"Collected files that belong to no student: {strays}. `clinic report` lists them.")
    with replacing(output) as draft:
        draft.write_bytes(content)
    return done


def is_plain_export(path: Path) -> bool:
    """Whether the file is one that we wrote, and so may be written over."""
    titles = re.split("[,;\t]", decode(path.read_bytes()).text, maxsplit=2)[:2]
    return [squash(title) for title in titles] == ["assignment", "studentid"]


def _plain(done: Export, scores: list[Standing], automatic_max: float) -> bytes:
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


def _absence(person: Person) -> str:
    return NOT_COLLECTED if person.has_submitted else NO_SUBMISSION


@dataclass
class _Filler:
    done: Export
    sheet: Roster
    column: GradeColumn
    factor: float
    standings: Standings

    def fill(self, scores: dict[str, Standing], register: Register) -> None:
        self._state_maximum()
        rows = [(row, person, register.find(person)) for row, person in self.sheet.members]
        if not any(student for _, _, student in rows):
            raise ClinicError(
                f"No row of {self.sheet.table.path} is a student of {self.done.assignment}. Check that it is this "
                "assignment's file. To link its rows to the submissions, collect again with it as --roster."
            )
        claims = Counter(student for _, student in {(person, student) for _, person, student in rows})
        groups = {group_id(person.group) for _, person, _ in rows if person.group}
        for row, person, student in rows:
            if student is None:
                line = Line(person.login or person.name or f"line {row.line}", None, _absence(person))
            elif claims[student] > 1:
                line = Line(student, None, "Several rows of the grade file fit this student. Enter the score by hand.")
            elif scores[student].state == "absent":
                line = Line(student, None, _absence(person))
            elif doubt := self._contradiction(person, scores[student], groups):
                line = Line(student, None, doubt)
            else:
                line = self._write(row, scores[student])
                if line.score is not None and person.submitted == "-":
                    self._warn(f"{student}: the file lists no submission. It is old, or the work was since removed.")
            if line.score is None and number(row[self.column.index]) is not None:
                self._warn(f"{line.student}: the file's own {row[self.column.index]} was left in place.")
            self.done.students.append(line)
            self._keep_names_text(row)
        missed = (score for score in scores.values() if score.student not in claims and score.reason != NO_SUBMISSION)
        self.done.students += [Line(score.student, None, NO_ROW) for score in missed]

    def _contradiction(self, person: Person, score: Standing, groups: set[str]) -> str:
        filed = self.standings.intake.students.get(score.group or score.student, NOTHING)
        has_due_date = self.standings.book.due is not None
        return contradiction(person, score, filed, groups, has_due_date) if score.state == "final" else ""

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

    def _write(self, row: Row, score: Standing) -> Line:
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
        if self.sheet.kind == "moodle" and is_locked(self.column, row):
            self._warn(f"{score.student}: Moodle will skip this row, as its grade cannot be changed. Unlock it there.")
        return Line(score.student, points)

    def _keep_names_text(self, row: Row) -> None:
        """The platforms go by the id, so a mark before a name does the import no harm."""
        for column in self.sheet.name_columns:
            if len(row[column]) > 1 and (text := as_text(row[column])) != row[column]:
                self.sheet.table.put(row, column, text)

    def _warn(self, text: str) -> None:
        self.done.warnings.append(text)
