"""Brings a platform's download into nbgrader's submitted folder and its students into the gradebook."""

import contextlib
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from nbgrader.api import Assignment, Gradebook

from cuda_clinic.classroom.collect.filing import ATTEMPTS_FOLDER, Filing, Outcome
from cuda_clinic.classroom.collect.matching import (
    PLATFORMS_WITH_IDS,
    Register,
    Unmatched,
    match_submitters,
    store_student,
)
from cuda_clinic.classroom.collect.platforms import Attempt, Sorting, detect_platform, sort_entries
from cuda_clinic.classroom.collect.roster import Person, Roster, submission_time
from cuda_clinic.classroom.collect.sources import Entry, open_source
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.intake import Filed, Intake, Platform, Problem, read_intake, write_intake
from cuda_clinic.classroom.times import time_zone
from cuda_clinic.errors import ClinicError

MAX_PROBLEMS_PER_STUDENT = 10


@dataclass(frozen=True)
class Collected:
    student: str
    name: str
    outcome: Outcome
    late: bool
    timestamp: str | None  # when it was handed in, if that is known


@dataclass
class Collection:
    """What one collect did."""

    assignment: str
    source: str
    platform: Platform
    students: list[Collected] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # on the roster, with nothing handed in
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return asdict(self)


def collect(
    course: Course,
    assignment: str,
    source: Path,
    roster: Roster | None = None,
    *,
    platform: Platform | None = None,
    timezone: str | None = None,
    replace: bool = False,
) -> Collection:
    course.require(assignment)
    people = list(dict.fromkeys(person for _, person in roster.members)) if roster else []
    zone = time_zone(timezone) if timezone else None
    times = {person.submitted: submission_time(person, zone) for person in people}
    with course.lock(), open_source(_narrow(course, source)) as entries, course.gradebook() as gradebook:
        intake = read_intake(course, assignment)
        register = Register(gradebook, intake)
        names = register.students | {person.login for person in people}
        sorting = sort_entries(entries, platform or detect_platform(entries), assignment, course.assignments(), names)
        if not sorting.attempts and not sorting.strays:
            raise ClinicError(f"{source} holds no submission of {assignment}. Check the path and the assignment.")
        due = gradebook.db.query(Assignment.duedate).filter(Assignment.name == assignment).scalar()
        collector = _Collector(course, intake, Collection(assignment, source.name, sorting.platform), due, replace)
        matches = collector.match(sorting, people, register, gradebook)
        try:
            for key, (student, person) in sorted(matches.items(), key=lambda item: item[1][0]):
                collector.file(student, person, sorting.attempts[key], times.get(person.submitted))
        except OSError as error:
            raise ClinicError(f"Cannot write to {course.root}: {error}. Mend that, then collect again.") from error
        finally:
            collector.save(entries)
    collector.done.warnings = _warnings(collector.done, due, roster, times)
    return collector.done


def _narrow(course: Course, source: Path) -> Path:
    """An exchange may be named by its root, the course's folder in it, or the inbound folder itself."""
    if course.root.is_relative_to(source.resolve()):
        raise ClinicError(f"{source} holds the course itself. Name the zip or folder that holds only submissions.")
    inboxes = (source / course.directory.course_id / "inbound", source / "inbound")
    return next((inbox for inbox in inboxes if inbox.is_dir()), source)


@dataclass
class _Collector:
    course: Course
    intake: Intake
    done: Collection
    due: datetime | None
    replace: bool

    def match(
        self, sorting: Sorting, people: list[Person], register: Register, gradebook: Gradebook
    ) -> dict[str, tuple[str, Person]]:
        """Finds each submitter's student, and puts them and the rest of the roster in the gradebook."""
        matches, reasons = match_submitters([attempts[-1] for attempts in sorting.attempts.values()], people, register)
        for entry, reason in sorting.strays:
            self.done.problems.append(
                Problem(
                    "refused" if entry.refusal else "unmatched", self.done.source, entry.name, entry.refusal or reason
                )
            )
        for key, reason in reasons.items():
            self.done.problems.append(Problem("unmatched", self.done.source, _label(sorting.attempts[key][-1]), reason))
        for student, person in matches.values():
            store_student(gradebook, student, person, from_roster=False)
        present = {student for student, _ in matches.values()} | set(self.course.students(self.done.assignment))
        for person in people:
            if person.login or person.email or person.canvas_id:
                with contextlib.suppress(Unmatched):  # if they submitted, that is listed already
                    student = register.enrol(person)
                    store_student(gradebook, student, person, from_roster=True)
                    self.done.absent += [] if student in present else [student]
        gradebook.db.commit()
        return matches

    def file(self, student: str, person: Person, attempts: list[Attempt], roster_time: datetime | None) -> None:
        latest = attempts[-1]
        filed = self.intake.students.get(student) or Filed(latest.platform)
        filed.ids |= {platform: key for platform in PLATFORMS_WITH_IDS if (key := person.id_on(platform))}
        filed.name = latest.name or filed.name
        filing = Filing(self.course, self.done.assignment, student, filed, self.due, self.replace)
        outcome = filing.file(attempts, latest.timestamp or roster_time)
        filed = self.intake.students[student] = filing.filed
        self.done.students.append(Collected(student, person.name, outcome, filed.late, filed.submitted or None))
        refused = [(entry.name, reason) for entry, reason in filing.refused]
        if (more := len(refused) - MAX_PROBLEMS_PER_STUDENT) > 1:
            refused[MAX_PROBLEMS_PER_STUDENT:] = [(f"{more} more files", refused[-1][1])]
        self.done.problems += [Problem("refused", self.done.source, *each, student) for each in refused]
        notes = [latest.note, filed.doubt if outcome == "undecided" else ""]
        if outcome == "older" and latest.goes_by_file_dates:
            notes.append("by its files' dates it is older than what was collected; if it is not, use --replace")
        if len(attempts) > 1 and latest.platform == "canvas":
            notes.append(f"it is the latest of {len(attempts)} uploads; the others are in {ATTEMPTS_FOLDER}/{student}")
        label = _label(latest)
        self.done.problems += [Problem("note", self.done.source, label, note, student) for note in notes if note]

    def save(self, entries: list[Entry]) -> None:
        """What other sources left open stays listed, unless this one holds the same entry."""
        names = {entry.name for entry in entries}
        still_open = [old for old in self.intake.problems if old.source != self.done.source and old.entry not in names]
        self.intake.problems = still_open + self.done.problems
        write_intake(self.course, self.done.assignment, self.intake)


def _label(attempt: Attempt) -> str:
    return attempt.files[0][1].name if attempt.files else attempt.key


def _warnings(
    done: Collection, due: datetime | None, roster: Roster | None, times: dict[str, datetime | None]
) -> list[str]:
    warnings = []
    if roster and roster.table.encoding_assumed:
        warnings.append("The roster was read as Western European text. If names look wrong, give its --encoding.")
    if roster and any(text not in ("", "-") and time is None for text, time in times.items()):
        warnings.append("The roster's times were not used, because their zone is unknown. Give it with --timezone.")
    untimed = [each for each in done.students if not each.timestamp and each.outcome != "refused"]
    if any(each.late for each in untimed):
        warnings.append(
            "Canvas does not say how late a late attempt is, so nbgrader counts it as one second late."
            if due
            else "Canvas marked attempts late, but the assignment has no due date here, so nbgrader takes nothing off. "
            "If it should, set the due date and collect again."
        )
    if due and untimed and done.platform != "canvas":
        warnings.append(
            f"Attempts with no time of submission count as on time, and there are {len(untimed)}. "
            "A roster with the times and --timezone supplies them."
        )
    return warnings
