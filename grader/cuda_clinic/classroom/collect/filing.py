"""Puts one student's attempts on disk: the latest in nbgrader's submitted folder, the others beside it."""

import shutil
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from cuda_clinic.classroom.collect.platforms import Attempt
from cuda_clinic.classroom.collect.sources import (
    MAX_ATTEMPT_BYTES,
    MAX_ATTEMPT_FILES,
    MAX_NAME_BYTES,
    MIB,
    Entry,
    Refused,
)
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.digests import submission_digest
from cuda_clinic.classroom.intake import Filed
from cuda_clinic.classroom.times import TIMESTAMP_FILE, read_stamp, read_time, spell_time, write_stamp

Outcome = Literal["new", "updated", "unchanged", "older", "undecided", "refused"]
ATTEMPTS_FOLDER = "attempts"
UNDECIDED = (
    "Another attempt was collected, and nothing tells which is later. "
    "Run `clinic collect --replace` on the one that counts."
)
INCOMPLETE = (
    "A file of the latest attempt was refused. Collect a copy that can be taken, "
    "or accept the attempt as it is with `clinic collect --replace`."
)


@dataclass
class Filing:
    """The filing of one student's work for one assignment."""

    course: Course
    assignment: str
    student: str
    filed: Filed
    due: datetime | None
    forced: bool  # the source's attempt counts, whatever was collected before

    def __post_init__(self) -> None:
        self.target = self.course.folder("submitted", self.assignment, self.student)
        self.draft = self.course.state / "collecting"
        self.refused: list[tuple[Entry, str]] = []

    def file(self, attempts: list[Attempt], submitted: datetime | None) -> Outcome:
        """`submitted` is when the last of the attempts was handed in, if that is known."""
        *earlier, latest = attempts
        for attempt in earlier:
            if self._unpack(attempt):
                write_stamp(self.draft, spell_time(attempt.timestamp))
                self._set_aside(self.draft)
        refused_before = len(self.refused)
        has_files = self._unpack(latest)
        lost_work = any(entry.name.lower().endswith((".ipynb", ".py")) for entry, _ in self.refused[refused_before:])
        outcome = self._place(latest, submitted) if has_files else "refused"
        if outcome == "undecided":
            self.filed.doubt = UNDECIDED
        elif self.forced:
            self.filed.doubt = ""
        elif (lost_work or not has_files) and outcome != "older" and self._is_later(latest) is not False:
            self.filed.doubt = INCOMPLETE
        shutil.rmtree(self.draft, ignore_errors=True)
        return outcome

    def _place(self, attempt: Attempt, submitted: datetime | None) -> Outcome:
        digest = _content_digest(self.draft)
        exists = self.target.is_dir()
        later = True if self.forced or not exists else self._is_later(attempt)
        # Comparing with the files as they came lets an instructor's repair outlive the next collect.
        if exists and digest in (_content_digest(self.target), "" if self.forced else self.filed.digest):
            restamped = (later is not False or self._is_same_upload(attempt)) and self._keep(attempt, digest, submitted)
            return "updated" if restamped else "unchanged"
        if exists and not self.forced and digest in self.filed.earlier:
            # It has lost before. A newer date may only mean that an old download was copied or unpacked.
            later = None if later and attempt.goes_by_file_dates else bool(later)
        if not later:
            write_stamp(self.draft, spell_time(attempt.timestamp))
            self._set_aside(self.draft)
            return "undecided" if later is None else "older"
        if exists:
            self.filed.earlier = (*self.filed.earlier, self.filed.digest)
            self._set_aside(self.target)
        self.filed = replace(self.filed, submitted="", stamp="", doubt="")
        self._record(attempt, digest, submitted)
        write_stamp(self.draft, self.filed.stamp)
        self.target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.draft, self.target)
        return "updated" if exists else "new"

    def _keep(self, attempt: Attempt, digest: str, submitted: datetime | None) -> bool:
        """The files stay. Says whether their time changed; a timestamp.txt written by hand stays unless it did."""
        before = self.filed
        if before.digest and before.platform != attempt.platform and not submitted:
            return False  # a mere copy, which knows less than the platform did
        self._record(attempt, digest, submitted)
        if before.platform == attempt.platform:
            self.filed.order = max(before.order, attempt.order)
        if self.filed.stamp == before.stamp or read_time(self.filed.stamp) == read_stamp(self.target):
            return False
        write_stamp(self.target, self.filed.stamp)
        return True

    def _record(self, attempt: Attempt, digest: str, submitted: datetime | None) -> None:
        known = spell_time(submitted) or self.filed.submitted
        # Canvas says that work is late but not by how much, so it gets the least lateness there is.
        least_late = self.due + timedelta(seconds=1) if attempt.late and self.due else None
        self.filed = replace(
            self.filed,
            platform=attempt.platform,
            digest=digest,
            order=attempt.order,
            late=attempt.late,
            submitted=known,
            stamp=known or spell_time(least_late),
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

    def _set_aside(self, folder: Path) -> None:
        kept = self.course.root / ATTEMPTS_FOLDER / self.student / self.assignment / submission_digest(folder)[:12]
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(kept, ignore_errors=True)  # the same files, from an earlier collect
        shutil.move(folder, kept)

    def _unpack(self, attempt: Attempt) -> bool:
        """Copies the attempt to the draft folder, and says whether any of it could be taken."""
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir(parents=True)
        count = size = 0
        # The work goes first, so that a pile of other files cannot push it past a limit.
        for path, entry in sorted(attempt.files, key=lambda pair: not pair[0][-1].endswith((".ipynb", ".py"))):
            try:
                if not entry.refusal:
                    _check_limits(count + 1, size + entry.size)
                _write_new(self.draft, path, entry.read())
            except Refused as reason:
                self.refused.append((entry, str(reason)))
            else:
                count, size = count + 1, size + entry.size
        return count > 0


def _content_digest(folder: Path) -> str:
    return submission_digest(folder, without=TIMESTAMP_FILE)


def _check_limits(count: int, size: int) -> None:
    if count > MAX_ATTEMPT_FILES:
        raise Refused(f"the attempt has more than {MAX_ATTEMPT_FILES} files")
    if size > MAX_ATTEMPT_BYTES:
        raise Refused(f"the attempt is larger than {MAX_ATTEMPT_BYTES // MIB} MiB")


def _write_new(folder: Path, path: tuple[str, ...], content: bytes) -> None:
    if any(part in ("", ".", "..") for part in path):
        raise Refused("its path leads out of the folder")
    if any(len(part.encode()) > MAX_NAME_BYTES for part in path) or len("/".join(path).encode()) > 1024:
        raise Refused("its name is too long")
    if path[0] == TIMESTAMP_FILE:  # a student must not set their own time
        path = (f"uploaded-{TIMESTAMP_FILE}", *path[1:])
    file = folder.joinpath(*path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as opened:
            opened.write(content)
    except (FileExistsError, NotADirectoryError) as error:
        raise Refused("another file of the attempt has the same name") from error
