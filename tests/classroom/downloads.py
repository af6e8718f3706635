"""Platforms' downloads for the planted lesson, and results stored for it without running a judge."""

import zipfile
from datetime import datetime

from cuda_clinic.classroom.collect.roster import read_roster
from cuda_clinic.classroom.digests import submission_digest
from cuda_clinic.classroom.grade.jobs import Judged
from cuda_clinic.classroom.grade.recorder import Recorder
from cuda_clinic.classroom.grade.submission import Submission
from cuda_clinic.classroom.standing import Standings
from cuda_clinic.exercises import Verdict
from cuda_clinic.findings import Finding
from tests.classroom.planted import FACTORS, FILE, NAME, WRITTEN

DUE = datetime(2027, 3, 1, 12)


def download(course, files, day=1, name="submissions.zip"):
    """A zip beside the course, made on that day."""
    path = course.root.parent / name
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in files.items():
            info = zipfile.ZipInfo(entry, (2027, 4, day, 0, 0, 0)) if isinstance(entry, str) else entry
            archive.writestr(info, content)
    return path


def folder(course, files, name="handed-in"):
    root = course.root.parent / name
    for entry, content in files.items():
        (root / entry).parent.mkdir(parents=True, exist_ok=True)
        (root / entry).write_text(content)
    return root


def table(course, text, encoding="utf-8"):
    (course.root.parent / "table.csv").write_bytes(text.encode(encoding))
    return read_roster(course.root.parent / "table.csv")


def set_due(course, due=DUE):
    with course.gradebook() as gradebook:
        gradebook.update_or_create_assignment(NAME, duedate=due)


def _verdict(name, status):
    finding = Finding("host-pointer", "error", 2, "the kernel read <host> memory")
    fault = (
        {"reasons": (finding.kind,), "findings": (finding,), "source": "a\nx[i] = <b>1"} if status == "failed" else {}
    )
    return Verdict(exercise=name, status=status, max_points=FACTORS[name], backend="emulator", **fault)


def plant(course, student, statuses=("passed", "passed"), written="", **details):
    """Stores a result as `clinic grade` would. No statuses stand for an unreadable file."""
    submitted = course.folder("submitted", NAME, student)
    submitted.mkdir(parents=True, exist_ok=True)
    read = {"file": FILE, "written": {WRITTEN: written}} if statuses else {}
    digest = submission_digest(submitted)
    submission = Submission(digest=digest, contents=digest, **read, **details)
    judged = [Judged.of(_verdict(*pair)) for pair in zip(FACTORS, statuses, strict=False)]
    with course.gradebook() as gradebook:
        recorder = Recorder(Standings(course, gradebook, NAME))
        recorder.take_back([student])
        recorder.store(student, submission, judged, "emulator", 1, True)


def mark(course, student, cell, score, extra=None):
    """As the formgrader does."""
    with course.gradebook() as gradebook:
        grade = gradebook.find_grade(cell, NAME, NAME, student)
        grade.manual_score, grade.extra_credit, grade.needs_manual_grade = score, extra, False
        gradebook.db.commit()
