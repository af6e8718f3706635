import shutil

import nbformat
import pytest
from nbgrader.api import Gradebook

from cuda_clinic.authoring.build import build, orphans
from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.authoring.regions import solution_of
from cuda_clinic.authoring.scaffold import scaffold
from cuda_clinic.authoring.secrecy import released_solutions
from cuda_clinic.authoring.source import Source
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.exercises.lessons import bundled
from tests.authoring.support import NAME, change_cell, contents, replace, run_module

NOTEBOOK = f"{NAME}.ipynb"


def test_the_release_has_the_starter_and_none_of_the_secrets(catalog, lesson):
    assert build(catalog, lesson).changed == [NOTEBOOK, "exercises.py"]
    cells = {cell.id: cell for cell in nbformat.read(catalog.releases / NAME / NOTEBOOK, 4).cells}
    assert "\n    blocks = n // 64\n" in cells["scaling-fix"].source
    assert "63" not in cells["scaling-fix"].source
    assert cells["explain-scaling"].source == "YOUR ANSWER HERE"
    assert cells["check-scaling-fix"].metadata.editable is False


def test_check_names_what_drifted_and_only_build_mends_it(catalog, lesson):
    build(catalog, lesson)
    release = catalog.releases / NAME
    first = contents(release)
    assert build(catalog, lesson, check=True).changed == []
    replace(release / NOTEBOOK, "Mend it", "Fix it")
    (release / "old.txt").write_text("left over")
    drifted = contents(release)
    assert build(catalog, lesson, check=True).changed == [NOTEBOOK, "old.txt"]
    assert contents(release) == drifted
    build(catalog, lesson)
    assert contents(release) == first


def test_a_mistake_leaves_the_old_release_alone(catalog, lesson):
    build(catalog, lesson)
    before = contents(catalog.releases)
    replace(lesson / NOTEBOOK, "BEGIN SOLUTION", "BEGIN SOLUTON")
    assert build(catalog, lesson).mistakes
    assert contents(catalog.releases) == before


def test_a_release_without_a_source_is_noticed(catalog, lesson):
    build(catalog, lesson)
    assert orphans(catalog) == []
    shutil.rmtree(lesson)
    assert orphans(catalog) == [catalog.releases / NAME]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("exercises.py", '"Look at the line that computes `blocks`.",', "", "has 2 of its 3 hints"),
        ("exercises.py", 'explanation="', 'explanation="" and "', "has no explanation"),
        ("exercises.py", "points=2", "points=3", "worth 3 in exercises.py but 2 in its test cell"),
        ("exercises.py", "points=2", "points=2, kernel_outputs=('y',)", "`y` in `kernel_outputs`"),
        ("exercises.py", "points=2", "points=2, cpp='void scaled()'", "is in C++ and has no `harness`"),
        ("exercises.py", "points=2", "points=2, cpp='void scaled()'", "`%%exercise scaling-fix --cpp`"),
        ("exercises.py", "points=2", "points=2, cpp='void rescaled()'", "must declare its function, `scaled`"),
        (NOTEBOOK, "%%exercise scaling-fix", "%%exercise scaling-fix --cpp", "declaration, as `cpp=`"),
        ("exercises.py", "points=2", "pionts=2", "unexpected keyword argument 'pionts'"),
        ("exercises.py", "LESSON =", "LESSON = =", "SyntaxError"),
        ("exercises.py", "answer=2", "answer=3", "has no choice 3"),
        (NOTEBOOK, "3 points", "4 points", "says 4 points, but the graded cells are worth 3"),
        (NOTEBOOK, "%%exercise scaling-fix", "%%exercise scaling", "`%%exercise scaling` has an unknown id"),
        (NOTEBOOK, "%%cuda short-grid", "%%cuda", "has no `%%cuda short-grid` cell"),
        (NOTEBOOK, "%%cuda short-grid", "%%cuda short-grid --on cpu", "names no back end"),
        (NOTEBOOK, 'hints(\\"scaling-fix\\")', "", 'no `hints("scaling-fix")` cell'),
        (NOTEBOOK, '"grade_id": "scaling-fix"', '"grade_id": "cell-1"', "with the id `scaling-fix`"),
        (NOTEBOOK, '"grade_id": "check-scaling-fix"', '"grade_id": "cell-2"', "with the id `check-scaling-fix`"),
        (NOTEBOOK, "# blocks = n // 64", "# blocks = (n + 63) // 64", "is its solution"),
        (NOTEBOOK, "### BEGIN SOLUTION", "### BEGIN", "the solution would be released"),
        (NOTEBOOK, "%load_ext cuda_clinic", "", "must hold `%load_ext cuda_clinic`"),
        (NOTEBOOK, '"cells": [', '"cells": [[', "not a valid nbgrader notebook"),
    ],
)
def test_a_mistake_is_named(catalog, lesson, file, old, new, message):
    replace(lesson / file, old, new)
    assert message in "\n".join(build(catalog, lesson).mistakes)
    assert contents(catalog.releases) == {}


def test_outputs_in_the_source_are_a_mistake(catalog, lesson):
    change_cell(lesson, "scaling-fix", lambda cell: cell.outputs.append(nbformat.v4.new_output("stream", text="3")))
    assert "Clear Outputs" in build(catalog, lesson).mistakes[0]


def test_an_exercise_id_is_unique_in_the_course(catalog, lesson):
    shutil.copytree(lesson, catalog.sources / "21-copy")
    assert build(catalog, lesson).mistakes == ["the exercise id `scaling-fix` is also used in 21-copy. Rename one"]


def test_a_copy_of_the_solution_is_found_in_a_cell_or_a_file(catalog, lesson):
    solution = solution_of(Source.read(lesson).answer("scaling-fix")).partition("\n")[2]
    (lesson / "scratch.py").write_text(solution.replace("    ", "\t"))
    change_cell(lesson, "demo-short-grid", lambda cell: cell.update(source=f"%%cuda short-grid\n{solution}"))
    assert build(catalog, lesson).mistakes == [
        f"the solution of `scaling-fix` leaks into the release, in {place}. Remove it from there"
        for place in ("cell 5", "scratch.py")
    ]


def test_a_cpp_solution_is_a_leak_even_without_its_main():
    source = Source.read(bundled("solutions") / "14-cuda-cpp")
    without_main = solution_of(source.answer("cpp-owner")).partition("int main(")[0]
    (leak,) = released_solutions(source, {"notes.cu": without_main.encode()})
    assert leak.startswith("the solution of `cpp-owner` leaks into the release, in notes.cu")


def test_hints_that_quote_the_fix_are_a_leak(catalog, lesson):
    fix = "blocks = int(np.ceil(n / 64)) if n else 1"
    replace(lesson / NOTEBOOK, "blocks = (n + 63) // 64", fix)
    replace(lesson / "exercises.py", "Look at the line that computes `blocks`.", f"Write `{fix}`.")
    assert "its hints quote the whole fix" in build(catalog, lesson).mistakes[0]


@pytest.fixture
def course(tmp_path):
    create_course(tmp_path / "course", [])
    return Catalog.find(tmp_path / "course")


def test_a_lost_gradebook_is_not_replaced_by_an_empty_one(course):
    (course.root / "gradebook.db").unlink()
    assert "gradebook.db is missing" in build(course, scaffold(course, NAME)).mistakes[0]
    assert not (course.root / "gradebook.db").exists()


def test_building_and_grading_both_follow_the_machines_own_nbgrader_settings(course, tmp_path, monkeypatch):
    (tmp_path / "nbgrader_config.py").write_text("c.CourseDirectory.release_directory = 'handouts'")
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path))
    build(Catalog.find(course.root), scaffold(course, NAME))
    assert (Course(course.root).folder("release", NAME) / NOTEBOOK).is_file()


def test_stock_nbgrader_gives_the_same_release(course):
    build(course, scaffold(course, NAME))
    ours = contents(course.root / "release")
    result = run_module("nbgrader", "generate_assignment", NAME, "--force", cwd=course.root)
    assert result.returncode == 0, result.stderr
    assert contents(course.root / "release") == ours
    assert sorted(ours) == [f"{NAME}/{NOTEBOOK}", f"{NAME}/exercises.py"]


def test_a_course_gets_the_lesson_in_its_gradebook_and_follows_it_once_there_are_submissions(course):
    lesson = scaffold(course, NAME)
    before = contents(course.root)
    build(course, lesson, check=True)
    assert contents(course.root) == before
    build(course, lesson)
    with Gradebook(course.gradebook_url) as gradebook:
        assert gradebook.find_assignment(NAME).max_score == 3
        gradebook.add_student("student")
        gradebook.add_submission(NAME, "student")
    replace(lesson / NOTEBOOK, "explain-scaling", "explain-again")
    assert build(course, lesson).changed == [NOTEBOOK]
    with Gradebook(course.gradebook_url) as gradebook:
        names = {cell.name for cell in gradebook.find_notebook(NAME, NAME).grade_cells}
    assert names & {"explain-scaling", "explain-again"} == {"explain-again"}
