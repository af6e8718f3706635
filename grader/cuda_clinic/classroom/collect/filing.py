"""Puts each student's attempts on disk: the latest in nbgrader's submitted folder, the others beside it.

Attempts that count are first staged. Saving the record then decides the whole collect at once, and only after that do
folders move. So a collect that is killed has either changed no submission, or is finished by the next command.
"""

import hashlib
import shutil
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cuda_clinic.classroom.collect.platforms import WORK_EXTENSIONS, Attempt
from cuda_clinic.classroom.collect.sources import Entry
from cuda_clinic.classroom.collect.unpacking import unpack
from cuda_clinic.classroom.collect.wrong_lesson import exercises_in, is_foreign
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.digests import submission_digest
from cuda_clinic.classroom.intake import Filed, Intake, read_intake, write_intake
from cuda_clinic.classroom.times import (
    TIMESTAMP_FILE,
    is_later,
    least_late,
    read_stamp,
    read_time,
    spell_time,
    write_stamp,
)
from cuda_clinic.exercises import LessonFolder

Outcome = Literal["new", "updated", "unchanged", "older", "undecided", "refused"]
ATTEMPTS_FOLDER = "attempts"
UNDECIDED = (
    "Another attempt came in, and either nothing tells which is later or it answers another lesson. "
    "Keep the collected one with `clinic accept`, or take the other with `clinic collect --replace`."
)
INCOMPLETE = (
    "A file of the latest attempt was refused. Collect a copy that can be taken, "
    "or go on without it with `clinic accept`."
)
OLD_ZIP = (
    "The roster has a submission from after the zip was saved. Check --timezone, or download the zip again and "
    "collect it; or keep the collected work with `clinic accept`."
)


@dataclass(frozen=True)
class Listing:
    """What the roster says of a student's latest attempt."""

    words: str = ""  # its time, as the roster spells it; Moodle has "-" for no submission
    time: datetime | None = None  # the same in UTC, if the zone is known
    draft: bool | None = None

    def is_newer_than(self, attempt: Attempt) -> bool:
        """Whether the attempt's zip was saved before this time. A copy only makes a zip look newer, and a time in
        the future shows nothing but a wrong clock."""
        saved = max((entry.written[1] for entry in attempt.entries), default=0)
        return bool(self.time and 0 < saved < self.time.replace(tzinfo=UTC).timestamp() < datetime.now().timestamp())


@dataclass
class Filing:
    """The filing of one student's work. It brings `filed` up to date, and leaves the submitted folder as it is."""

    course: Course
    lesson: LessonFolder
    student: str
    filed: Filed
    due: datetime | None
    forced: bool  # the source's attempt counts, whatever was collected before

    def __post_init__(self) -> None:
        self.target = self.course.folder("submitted", self.lesson.name, self.student)
        self.draft = self.course.drafts / "attempt"
        self.refused: list[tuple[Entry, str]] = []

    def file(self, attempts: list[Attempt], listing: Listing) -> Outcome:
        *earlier, latest = attempts
        for attempt in earlier:
            if self._unpack(attempt):
                self._set_draft_aside(attempt)
        refused_before = len(self.refused)
        has_files = self._unpack(latest)
        lost = [
            entry for entry, _ in self.refused[refused_before:] if not has_files or WORK_EXTENSIONS.search(entry.name)
        ]
        digest = _content_digest(self.draft)
        outcome = self._place(latest, digest, listing) if has_files else "refused"
        incomplete = (lost or not has_files) and outcome != "older" and self._is_later(latest) is not False
        doubt = UNDECIDED if outcome == "undecided" else INCOMPLETE if incomplete else ""
        facts = [digest, *((entry.parts[-1], entry.size) for entry in lost)]
        if listing.is_newer_than(latest) and outcome != "older" and not doubt:
            doubt, facts = OLD_ZIP, [*facts, listing.words]
        elif self.filed.doubt == OLD_ZIP and listing.time and listing.words == self.filed.listed:
            self.filed.doubt = ""
        about = hashlib.sha256(ascii(facts).encode()).hexdigest()
        if self.forced:
            self.filed.doubt, self.filed.doubted = "", about
        elif doubt and about != self.filed.doubted:
            self.filed.doubt, self.filed.doubted = doubt, about
        return outcome

    def _place(self, attempt: Attempt, digest: str, listing: Listing) -> Outcome:
        exists = self.target.is_dir()
        # Comparing with the files as they came lets an instructor's repair outlive the next collect.
        if exists and digest in (_content_digest(self.target), "" if self.forced else self.filed.digest):
            applies = self.forced or self._is_later(attempt) is not False or self._is_same_upload(attempt)
            return "updated" if applies and self._keep(attempt, digest, listing) else "unchanged"
        # What answers another lesson gives way to anything, and lends it no time.
        afresh = self.forced or not exists or (self._is_foreign(self.target) and not self._is_foreign(self.draft))
        later = afresh or self._follows(attempt, digest)
        if not later:
            self._set_draft_aside(attempt)
            return "undecided" if later is None or is_later(listing.words, self.filed.listed) else "older"
        before = self.filed
        earlier = (*before.earlier, before.digest) if exists else before.earlier
        self.filed = replace(before, earlier=earlier, submitted="", listed="", doubt="", doubted="", draft=False)
        self._record(attempt, digest, listing)
        # A resubmission came after the attempt that it replaces, so a roster that gives no later time is out of date.
        # So is one that lists no submission at all.
        is_no_later = bool(before.submitted) and self.filed.submitted <= before.submitted and not afresh
        self.filed.old_time = (is_no_later or listing.words == "-") and not attempt.timestamp
        if self.filed.old_time and is_no_later:
            self.filed = replace(self.filed, submitted=before.submitted, stamp=before.stamp, listed=before.listed)
        staged = _staged(self.course, self.lesson.name, self.student)
        staged.parent.mkdir(parents=True, exist_ok=True)
        self.draft.rename(staged)
        return "updated" if exists else "new"

    def _follows(self, attempt: Attempt, digest: str) -> bool | None:
        """Whether a different attempt takes the place of the collected one; None when a person must say."""
        later = self._is_later(attempt)
        # One that has lost before may have a newer date only because an old download was copied or unpacked.
        suspect = (digest in self.filed.earlier and attempt.goes_by_file_dates) or self._is_foreign(self.draft)
        if later and suspect:
            return None
        return bool(later) if digest in self.filed.earlier else later

    def _is_foreign(self, folder: Path) -> bool:
        return is_foreign(exercises_in(folder), self.lesson)

    def _keep(self, attempt: Attempt, digest: str, listing: Listing) -> bool:
        """The files stay. Says whether their time changed; a timestamp.txt written by hand stays unless it did."""
        before = self.filed
        if before.digest and before.platform != attempt.platform and not (attempt.timestamp or listing.time):
            return False  # a mere copy, which knows less than the platform did
        is_dropped = before.listed and listing.words == "-"
        outdated = not self.forced and (is_dropped or is_later(before.listed, listing.words))
        self._record(attempt, digest, Listing() if outdated else listing)
        self.filed.old_time = before.old_time and not self.forced and self.filed.submitted <= before.submitted
        if before.platform == attempt.platform:
            self.filed.order = max(before.order, attempt.order)
        return self.filed.stamp != before.stamp and read_time(self.filed.stamp) != read_stamp(self.target)

    def _record(self, attempt: Attempt, digest: str, listing: Listing) -> None:
        known = spell_time(attempt.timestamp or listing.time) or self.filed.submitted
        self.filed = replace(
            self.filed,
            platform=attempt.platform,
            digest=digest,
            order=attempt.order,
            late=attempt.late,
            submitted=known,
            stamp=known or spell_time(least_late(self.due) if attempt.late and self.due else None),
            listed=listing.words or self.filed.listed,
            draft=self.filed.draft if listing.draft is None else listing.draft,
        )

    def _is_later(self, attempt: Attempt) -> bool | None:
        """Whether the attempt came after the one in the submitted folder; None when nothing tells."""
        if attempt.timestamp and self.filed.platform in ("exchange", "folder") and (current := read_stamp(self.target)):
            return None if attempt.timestamp == current else attempt.timestamp > current
        comparable = attempt.platform == self.filed.platform and attempt.order and self.filed.order
        return attempt.order > self.filed.order if comparable and attempt.order != self.filed.order else None

    def _is_same_upload(self, attempt: Attempt) -> bool:
        """An earlier download of the same files may bring their time, but not a late mark that was since lifted."""
        return attempt.platform != "exchange" and not attempt.timestamp and attempt.late == self.filed.late

    def _set_draft_aside(self, attempt: Attempt) -> None:
        write_stamp(self.draft, spell_time(attempt.timestamp))
        _set_aside(self.course, self.lesson.name, self.student, self.draft)

    def _unpack(self, attempt: Attempt) -> bool:
        """Copies the attempt to the draft folder, and says whether any of it could be taken."""
        shutil.rmtree(self.draft, ignore_errors=True)
        refused = unpack(attempt.files, self.draft)
        self.refused += refused
        return len(refused) < len(attempt.files)


def stage_removal(course: Course, assignment: str, student: str) -> None:
    """An empty staged folder takes the student's submission away."""
    _staged(course, assignment, student).mkdir(parents=True, exist_ok=True)


def finish_filing(course: Course, assignment: str) -> Intake:
    """Make the submitted folder agree with the record, and return that. It may be stopped and run again."""
    intake = read_intake(course, assignment)
    for student in intake.unfiled:
        staged, target = _staged(course, assignment, student), course.folder("submitted", assignment, student)
        if staged.is_dir() and target.is_dir():
            _set_aside(course, assignment, student, target)
        if staged.is_dir() and any(staged.iterdir()):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staged, target)
        if target.is_dir():
            write_stamp(target, intake.students[student].stamp)
    if intake.unfiled:
        intake.unfiled = []
        write_intake(course, assignment, intake)
    shutil.rmtree(_staged(course, assignment, ""), ignore_errors=True)
    return intake


def _staged(course: Course, assignment: str, student: str) -> Path:
    return course.state / "staged" / assignment / student


def _set_aside(course: Course, assignment: str, student: str, folder: Path) -> None:
    kept = course.root / ATTEMPTS_FOLDER / student / assignment / submission_digest(folder)[:12]
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(kept, ignore_errors=True)  # the same files, from an earlier collect
    shutil.move(folder, kept)


def _content_digest(folder: Path) -> str:
    return submission_digest(folder, without=TIMESTAMP_FILE)
