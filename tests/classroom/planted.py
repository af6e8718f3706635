"""A small lesson, and submissions of it whose scores are known in advance."""

import json
import os
import subprocess
import sys

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cuda_clinic.runner.paths import search_path

NAME = "20-planted"
FILE = f"{NAME}.ipynb"
WRITTEN = "explain-guard"
MODEL_ANSWER = "The grid is rounded up, so some threads have no element."
FACTORS = {"double": 2, "triple": 3}  # each is worth its factor, so a total tells which passed

EXERCISES = """
import numpy as np

from cuda_clinic.exercises import Exercise, Lesson


def inputs(rng):
    yield {"x": rng.integers(1, 1000, 37).astype(np.int32)}


def scaling(name, factor):
    return Exercise(
        id=name, title=name, function=name, points=factor, inputs=inputs, reference=lambda x: x * np.int32(factor),
        hints=("Which?", "Guards.", "The store."), explanation="Add the guard.",
    )


LESSON = Lesson(title="Planted", summary="Scale.", minutes=1, exercises=(scaling("double", 2), scaling("triple", 3)))
"""


def answer(name, store="if (i < n) y[i] = FACTOR * x[i];", before=""):
    """A right answer, unless `store` or `before` spoils it."""
    return f'''%%exercise {name}
import cupy as cp
import numpy as np
{before}
kernel = cp.RawKernel(r"""
extern "C" __global__ void scale(const int* x, int* y, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {store.replace("FACTOR", str(FACTORS[name]))}
}}""", "scale")


def {name}(x):
    y = cp.empty(x.size, np.int32)
    kernel(((x.size + 31) // 32,), (32,), (cp.asarray(x), y, np.int32(x.size)))
    return y.get()'''


UNGUARDED = "y[i] = FACTOR * x[i];"
RIGHT = {name: answer(name) for name in FACTORS}


def tagged(cell, grade_id, **tags):
    flags = {"grade": False, "solution": False, "locked": False, "task": False, "schema_version": 3}
    cell.metadata["nbgrader"] = flags | tags | {"grade_id": grade_id}
    return cell


def write_lesson(parent):
    cells = [new_code_cell("%load_ext cuda_clinic\nfrom cuda_clinic.notebook import check, hints")]
    for name, points in FACTORS.items():
        region = "\n    ".join(
            [
                "// BEGIN SOLUTION",
                "if (i < n) y[i] = x[i] * FACTOR;  // the official solution",
                "// STARTER",
                f"// {UNGUARDED}",
                "// END SOLUTION",
            ]
        )
        cells.append(new_markdown_cell(f"## Make `{name}` work"))
        cells.append(tagged(new_code_cell(answer(name, region)), name, solution=True))
        cells.append(tagged(new_code_cell(f'check("{name}")'), f"check-{name}", grade=True, locked=True, points=points))
        cells.append(new_code_cell(f'hints("{name}")'))
    written = new_markdown_cell(f"=== BEGIN SOLUTION ===\n{MODEL_ANSWER}\n=== END SOLUTION ===")
    cells.append(new_markdown_cell("Why does the kernel need a guard?"))
    cells.append(tagged(written, WRITTEN, grade=True, solution=True, points=1))
    cells.append(new_markdown_cell("## What to remember"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    folder = parent / NAME
    folder.mkdir()
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / FILE)
    (folder / "exercises.py").write_text(EXERCISES)
    return folder


class Work:
    """A student's copy of a released notebook, with the cells that are named by grade id filled in."""

    def __init__(self, course, texts=RIGHT, assignment=NAME):
        self.course, self.assignment = course, assignment
        self.notebook = json.loads((course.folder("release", assignment) / f"{assignment}.ipynb").read_text())
        self.cells = self.notebook["cells"]
        for grade_id, text in texts.items():
            self.cell(grade_id)["source"] = text

    def cell(self, grade_id):
        return next(cell for cell in self.cells if cell["metadata"].get("nbgrader", {}).get("grade_id") == grade_id)

    def insert(self, after, kind, text):
        cell = new_code_cell(text) if kind == "code" else new_markdown_cell(text)
        self.cells.insert(self.cells.index(self.cell(after)) + 1, cell)
        return self

    def duplicate(self, grade_id, **changes):
        self.cells.append(self.cell(grade_id) | changes)
        return self

    def delete(self, grade_id):
        self.cells.remove(self.cell(grade_id))
        return self

    def reverse(self):
        self.cells.reverse()
        return self

    def strip(self):
        for cell in self.cells:
            cell["metadata"] = {}
        return self

    def submit(self, student, name=None, encoding="utf-8", newline="\n"):
        text = json.dumps(self.notebook, indent=1).replace("\n", newline)
        return hand_in(self.course, student, name or f"{self.assignment}.ipynb", text.encode(encoding), self.assignment)

    def export(self, student, exporter, suffix):
        text, _ = exporter.from_notebook_node(nbformat.reads(json.dumps(self.notebook), 4))
        return hand_in(self.course, student, f"{self.assignment}{suffix}", text.encode(), self.assignment)


def hand_in(course, student, name, content, assignment=NAME):
    folder = course.folder("submitted", assignment, student)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)
    return folder


def grades(course, student, assignment=NAME):
    """Each cell's automatic score, manual score and need of a person, as nbgrader reads them."""
    with course.gradebook() as gradebook:
        rows = gradebook.find_submission_notebook(assignment, assignment, student).grades
        return {row.name: (row.auto_score, row.manual_score, row.needs_manual_grade) for row in rows}


def auto_scores(course, student):
    found = grades(course, student)
    return tuple(found[f"check-{name}"][0] for name in FACTORS)


def environment(**variables):
    """Lets a command that starts in another folder find the package, installed or not."""
    return os.environ | {"PYTHONPATH": search_path()} | variables


def nbgrader(course, *arguments, **variables):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    done = subprocess.run(command, cwd=course.root, env=environment(**variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr
