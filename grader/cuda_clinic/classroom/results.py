"""The record of how each submission was graded.

Scores live in nbgrader's gradebook. A record says what they were made from and why, and it is written last: a
submission without one is ungraded, whatever else a dying grader left behind.
"""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from cuda_clinic import codec
from cuda_clinic.classroom.course import Course
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.verdict import Verdict
from cuda_clinic.files import write_atomically
from cuda_clinic.findings import Backend

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    """One student's automatic result for one assignment."""

    format: int = FORMAT
    assignment: str
    student: str
    digest: str  # of the submitted folder
    lesson_version: str
    backend: Backend
    seed: int
    sandboxed: bool = True
    file: str = ""  # the file that was read, relative to the submitted folder
    answer_digests: dict[str, str] = field(default_factory=dict)  # tell which manual marks a resubmission outdates
    verdicts: tuple[Verdict, ...] = ()  # without arrays and traces; none when the submission is unreadable
    notes: tuple[str, ...] = ()  # what was recovered or chosen
    flags: tuple[str, ...] = ()  # why a person must look: an unreadable file, an unchecked answer

    @property
    def points(self) -> float | None:
        """The automatic score, or None while any part of it is unknown."""
        if not self.verdicts or any(verdict.points is None for verdict in self.verdicts):
            return None
        return sum(verdict.points or 0 for verdict in self.verdicts)


def submitted_files(folder: Path) -> list[Path]:
    """The plain files of a submission. Links are not followed: one could lead to the solution or to a classmate."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(parent, name) for name in names]
    return sorted(path for path in found if path.is_file() and not path.is_symlink())


def submission_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in submitted_files(folder):
        digest.update(os.fsencode(path.relative_to(folder)) + b"\0")
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digest.update(b"unreadable")
    return digest.hexdigest()


class Results:
    """The records of one assignment, read one at a time so that memory does not grow with the class."""

    def __init__(self, course: Course, assignment: str) -> None:
        self.course = course
        self.assignment = assignment
        self.folder = course.state / "results" / assignment

    def students(self) -> list[str]:
        """Everyone who has a record."""
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def read(self, student: str) -> Result | None:
        return _read(self.folder / f"{student}.json")

    def staleness(self, result: Result, lesson_version: str) -> str:
        """Why the result no longer holds; empty when it does."""
        submitted = self.course.folder("submitted", self.assignment, result.student)
        if not submitted.is_dir():
            return "the submission was withdrawn"
        if submission_digest(submitted) != result.digest:
            return "the submission changed"
        return "the lesson changed" if lesson_version != result.lesson_version else ""

    def write(self, result: Result) -> None:
        write_atomically(self.folder / f"{result.student}.json", codec.dumps(result), durable=False)
        self.forget_retired(result.student)

    def retire(self, student: str) -> None:
        """Set a record aside until its successor can be compared with it."""
        path = self.folder / f"{student}.json"
        if path.exists():
            path.replace(self.folder / f"{student}.retired")

    def retired_students(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.retired"))

    def read_retired(self, student: str) -> Result | None:
        return _read(self.folder / f"{student}.retired")

    def forget_retired(self, student: str) -> None:
        (self.folder / f"{student}.retired").unlink(missing_ok=True)


def _read(path: Path) -> Result | None:
    """A damaged record counts as none, so its submission is graded again."""
    try:
        content = path.read_bytes()
        if json.loads(content)["format"] > FORMAT:
            raise ClinicError(f"{path} was written by a newer CUDA Clinic. Upgrade this one.")
        return codec.loads(Result, content)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
