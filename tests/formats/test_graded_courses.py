"""Whole courses, graded and marked as each version stored them, open with the same grades. They are never remade.

Folder 1 has release 0.1.0's, and folder 2 one with a history in its gradebook. Each holds its own export.
"""

import csv
import json
import zipfile
from pathlib import Path

import pytest

from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.grade import jobs
from tests.classroom.planted import FILE, NAME
from tests.classroom.term import Term, guard_judge

SCORES = {"marked-1": 6.5, "late-2": 0, "extended-3": 3, "pdf-4": 3, "cleared-5": 5, "unmarked-6": None}
SCORES["outdated-7"] = None


@pytest.fixture(params=["1", "2"])
def term(request, tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name(request.param) / "graded-course.zip") as archive:
        archive.extractall(tmp_path / "course")
    monkeypatch.setattr(jobs, "judge", guard_judge)
    return Term(Course(tmp_path / "course"))


def test_the_grades_are_the_same_before_and_after_a_regrade(term):
    with open(term.root / "exported.csv", encoding="utf-8-sig", newline="") as file:
        stored = {row["student_id"]: row | {"note": ""} for row in csv.DictReader(file)}
    assert {student: row | {"note": ""} for student, row in term.rows().items()} == stored
    assert term.scores() == SCORES
    assert len(term.feedback().files) == 5
    assert "Say why." in term.page("marked-1").text
    assert {(row.action, row.cause) for row in term.grade().students} == {("kept", "")}
    assert {(row.action, row.cause) for row in term.grade(force=True).students} == {("regraded", "")}
    assert term.scores() == SCORES


def test_a_resubmission_keeps_only_the_marks_that_still_apply(term):
    notebook = json.loads((term.course.folder("submitted", NAME, "marked-1") / FILE).read_text())
    term.collect({f"marked_1_90_{FILE}": json.dumps(notebook, indent=1), "pdf_4_91_work.pdf": "%PDF-2"})
    assert "final score: 3 -> held back" in term.grade_text()
    assert term.scores() == SCORES | {"pdf-4": None}
    assert term.feedback().warnings == []
