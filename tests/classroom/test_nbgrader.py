"""nbgrader's own commands, in a course that `clinic init` made."""

import json
import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.apps import NbGraderAPI

from cuda_clinic.authoring.regions import solution_of
from cuda_clinic.classroom.results import Results
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.exercises import bundled, load_lesson
from tests.classroom.planted import FILE, MODEL_ANSWER, NAME, Work, auto_scores, grades, hand_in, nbgrader, tagged

LESSON = "01-pointer-overwrite"


def api_of(course):
    """What the formgrader's buttons call."""
    return NbGraderAPI(course.directory, config=course.config)


@pytest.mark.sandbox
@pytest.mark.parametrize("backend", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_autograde_scores_lesson_01(tmp_path, backend):
    course = create_course(tmp_path / "course", [bundled("solutions") / LESSON])
    lesson = load_lesson(course.folder("source", LESSON))
    points = {exercise.id: exercise.points for exercise in lesson.exercises}
    cells = {
        cell.metadata.get("nbgrader", {}).get("grade_id"): cell for cell in nbformat.read(lesson.notebook, 4).cells
    }
    first, *rest = points
    solved = {"solution": [first, *rest], "starter": [], "first-faulty": rest}
    for student, names in solved.items():
        Work(course, {name: solution_of(cells[name].source) for name in names}, LESSON).submit(student)

    log = nbgrader(course, "autograde", LESSON, CLINIC_BACKEND=backend)

    assert ("No GPU was used" in log) == (backend == "emulator")
    for student, names in solved.items():
        found = grades(course, student, LESSON)
        assert {name: found[f"check-{name}"][0] for name in points} == {n: points[n] * (n in names) for n in points}
    assert {verdict.backend for verdict in Results(course, LESSON).read("solution").verdicts} == {backend}


def test_generate_assignment_releases_starters_in_a_moved_course(course):
    released = course.folder("release", NAME) / FILE
    before = released.read_text()
    shutil.rmtree(released.parent)
    nbgrader(course, "generate_assignment", NAME)
    assert released.read_text() == before
    assert "official solution" not in before
    assert MODEL_ANSWER not in before


def test_validate_passes_the_solution_and_fails_the_starter(course):
    notebooks = [str(course.folder(step, NAME) / FILE) for step in ("source", "release")]
    log = nbgrader(course, "validate", *notebooks, CLINIC_BACKEND="emulator")
    solution, _, starter = log.partition("VALIDATION FAILED")
    assert "Success! Your notebook passes all the tests" in solution
    assert starter.count("has not passed") == 2


def test_the_button_grades_one_student_whatever_the_file(graded, monkeypatch):
    monkeypatch.delenv("CLINIC_BACKEND", raising=False)
    graded.config.ClinicAutograde.backend = "emulator"
    Work(graded).submit("new", "renamed.txt", "utf-8-sig")
    Work(graded).submit("newer")
    outcome = api_of(graded).autograde(NAME, "new")
    assert outcome["success"], outcome
    assert "No GPU was used" in outcome["log"]
    assert auto_scores(graded, "new") == (2, 3)
    assert Results(graded, NAME).read("newer") is None


def test_the_button_refuses_while_another_grader_works(graded):
    with graded.lock():
        outcome = api_of(graded).autograde(NAME, "right")
    assert not outcome["success"]
    assert "Another command" in outcome["log"]


def test_an_ordinary_assignment_is_left_to_nbgrader(course):
    test = tagged(new_code_cell("assert True"), "test", grade=True, locked=True, points=4)
    notebook = json.dumps(new_notebook(cells=[test])).encode()
    course.folder("source", "plain").mkdir()
    (course.folder("source", "plain") / "plain.ipynb").write_bytes(notebook)
    assert api_of(course).generate_assignment("plain")["success"]
    hand_in(course, "ada", "plain.ipynb", notebook, "plain")
    outcome = api_of(course).autograde("plain", "ada")
    assert outcome["success"], outcome
    assert grades(course, "ada", "plain") == {"test": (4, None, False)}
    assert api_of(course).generate_feedback("plain", "ada")["success"]
    assert "Score: 4.0 / 4.0" in (course.folder("feedback", "plain", "ada") / "plain.html").read_text()


def test_feedback_has_the_diagnosis_and_no_solution_zero_for_unmarked_work_or_live_markup(graded):
    hand_in(graded, "truncated", "<img src=x onerror=planted>.ipynb", b"{")
    graded.config.ClinicAutograde.backend = "emulator"
    assert api_of(graded).autograde(NAME, "truncated")["success"]
    nbgrader(graded, "generate_feedback", NAME)
    pages = {
        student: BeautifulSoup((graded.folder("feedback", NAME, student) / f"{NAME}.html").read_text(), "html.parser")
        for student in graded.students(NAME)
    }
    for page in pages.values():
        for secret in ("official solution", MODEL_ANSWER, "Add the guard", str(graded.seed(NAME))):
            assert secret not in str(page)
        assert not page.body.select("script, [onerror], a[href^=javascript]")
    totals = {student: page.select_one("#total").text for student, page in pages.items() if page.select("#total")}
    assert (totals["starter"], totals.keys() & {"right", "unsupported", "truncated"}) == ("0 / 6", set())
    assert "out-of-bounds" in pages["starter"].body.text
    assert pages["starter"].body.select("svg, img")
    assert "<script>window.planted = 1</script>" in pages["right"].body.text
    assert "Spare threads." in pages["messy"].body.text
    assert [cell.text for cell in pages["unsupported"].select("td.number")] == ["not marked yet", "3 / 3", "0 / 1"]
