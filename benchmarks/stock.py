"""The peer for grading: stock `nbgrader autograde` on the same answers, as plain CuPy with assert cells."""

import pickle
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from costs import run
from cuda_clinic.authoring.settings import CONFIG_FILE
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.exercises import Exercise, draw_cases, load_lesson
from cuda_clinic.exercises.declare import check_id
from cuda_clinic.magic import without_magic
from generated_class import FOLDER, NAME, Student, make_class


def assert_cell(exercise: Exercise) -> str:
    """Compares values on the inputs that our judge would use, which are drawn beforehand."""
    return f"""import pickle
import cupy, numpy
with open("{exercise.id}.pickle", "rb") as file:
    cases = pickle.load(file)
for arguments, expected in cases:
    result = {exercise.function}(*arguments)
    for got, wanted in zip(result if len(expected) > 1 else [result], expected, strict=True):
        numpy.testing.assert_allclose(cupy.asnumpy(got), wanted, rtol={exercise.rtol}, atol={exercise.atol})"""


def plain_cupy(answer: str) -> str:
    """Without the magic, and without the trial run, which our judge skips too."""
    return without_magic(answer).replace('__name__ == "__main__"', "False")


def write_stock_course(root: Path, students: list[Student]) -> Course:
    lesson, course = load_lesson(FOLDER), create_course(root, [])
    (root / CONFIG_FILE).write_text('c = get_config()\nc.CourseDirectory.course_id = "stock"\n')
    source = course.folder("source", NAME)
    source.mkdir()
    cells = []
    for exercise in lesson.exercises:
        cases = [(list(case.inputs.values()), list(case.expected.values())) for case in draw_cases(lesson, exercise, 0)]
        (source / f"{exercise.id}.pickle").write_bytes(pickle.dumps(cases))
        tags = {"schema_version": 3, "grade": False, "solution": True, "locked": False, "grade_id": exercise.id}
        cells.append(new_code_cell("pass", metadata={"nbgrader": tags}))
        tags = tags | {"grade": True, "solution": False, "grade_id": check_id(exercise.id), "points": exercise.points}
        cells.append(new_code_cell(assert_cell(exercise), metadata={"nbgrader": tags}))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), source / f"{NAME}.ipynb")
    run(root, "nbgrader", "generate_assignment", NAME)
    notebook = nbformat.read(course.folder("release", NAME) / f"{NAME}.ipynb", 4)
    for student in students:
        for cell, answer in zip(notebook.cells[::2], student.answers.values(), strict=True):
            cell.source = plain_cupy(answer)
        course.folder("submitted", NAME, f"s{student.id}").mkdir(parents=True)
        nbformat.write(notebook, course.folder("submitted", NAME, f"s{student.id}") / f"{NAME}.ipynb")
    return course


def time_stock(folder: Path, sample: int, size: int) -> float:
    """What the whole class would take, with nbgrader's start-up counted once."""
    students = list(make_class(sample))
    course = write_stock_course(folder / "stock", students)
    run(course.root, "nbgrader", "autograde", NAME, "--student", f"s{students[0].id}")  # warms the caches
    whole = run(course.root, "nbgrader", "autograde", NAME).seconds  # skips the first
    ends = [(course.folder("autograded", NAME, f"s{one.id}") / f"{NAME}.ipynb").stat().st_mtime for one in students[1:]]
    each = (max(ends) - min(ends)) / (len(ends) - 1)
    with course.gradebook() as gradebook:
        scores = [gradebook.find_submission(NAME, f"s{student.id}").score for student in students]
    full = students[0].points
    pairs = [(score, student.points) for score, student in zip(scores, students, strict=True)]
    if any(score != full for score, planted in pairs if planted == full):
        sys.exit("Stock nbgrader failed a right submission, so its time means nothing. Look at it with --keep DIR.")
    print(
        f"stock   {whole:7.1f} s for {sample - 1}, one at a time as it always runs; {each:.3f} s for each further one"
    )
    low, high = sum(score < planted for score, planted in pairs), sum(score > planted for score, planted in pairs)
    print(f"Stock scored {low} of {sample} too low (a GPU fault also fails later exercises in the same Jupyter kernel)")
    print(f"and {high} too high (assert cells see only values, not a leak, a race or a host fallback).")
    return whole + each * (size - len(ends))
