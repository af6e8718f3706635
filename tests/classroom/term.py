"""An instructor's term on the planted lesson: the real commands, with a judge that only looks for the guard."""

import csv
import io
import json
import multiprocessing
import os
import zipfile

import nbformat
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from cuda_clinic.authoring.build import build
from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.classroom.collect import collect
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export import export
from cuda_clinic.classroom.export.feedback import write_feedback
from cuda_clinic.classroom.export.report import write_report
from cuda_clinic.classroom.grade.run import Options, grade
from cuda_clinic.classroom.grade.summary import closing_lines, is_remarkable, student_lines
from cuda_clinic.cli.app import app
from cuda_clinic.exercises import Verdict
from tests.classroom.downloads import download, mark, table
from tests.classroom.planted import FILE, NAME, RIGHT, WRITTEN, Work

EXTRA = "again"  # an exercise worth 3 that can join and leave the lesson
KILLED = 9


def guard_judge(runner, lesson, exercise, source, on, seed, quick):
    status = "missing" if source is None else "passed" if "if (i < n)" in source else "failed"
    return Verdict(exercise=exercise.id, status=status, max_points=exercise.points, backend=on, source=source or "")


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def killed_after(owner, step, command, calls=1):
    """Runs the command in a child that dies, with no cleaning up, after that many calls of the step."""

    def child():
        original, made = getattr(owner, step), []

        def then_die(*arguments, **options):
            made.append(original(*arguments, **options))
            return made[-1] if len(made) < calls else os._exit(KILLED)

        setattr(owner, step, then_die)
        command()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in (0, KILLED)
    return process.exitcode == KILLED


class Term:
    """Late work scores nothing, once there is a due date."""

    def __init__(self, course):
        with open(course.root / "nbgrader_config.py", "a") as config:
            config.write("\nc.LateSubmissionPlugin.penalty_method = 'zero'\n")
        self.course, self.root, self.day = Course(course.root), course.root, 0

    def notebook(self, texts=RIGHT, written=None):
        return json.dumps(Work(self.course, texts | ({WRITTEN: written} if written else {})).notebook)

    def collect(self, files, roster=None, **options):
        """Each download is a day later than the last."""
        self.day += 1
        source = download(self.course, files, self.day)
        return collect(self.course, NAME, source, roster and table(self.course, roster), **options)

    def grade(self, **options):
        return grade(self.course, NAME, Options(on="emulator", sandboxed=False, jobs=1, **options))

    def grade_text(self, **options):
        summary = self.grade(**options)
        rows = filter(is_remarkable, summary.students)
        return "\n".join([*(line for row in rows for line in student_lines(row, 5)), *closing_lines(summary)])

    def mark(self, student, cell, score):
        mark(self.course, student, cell, score)

    def comment(self, student, text):
        with self.course.gradebook() as gradebook:
            gradebook.find_comment(WRITTEN, NAME, NAME, student).manual_comment = text
            gradebook.db.commit()

    def rows(self):
        export(self.course, NAME, self.root / "out.csv")
        with open(self.root / "out.csv", encoding="utf-8-sig", newline="") as file:
            return {row["student_id"]: row for row in csv.DictReader(file)}

    def scores(self):
        return {student: float(row["score"]) if row["score"] else None for student, row in self.rows().items()}

    def fill(self, text, **options):
        done = export(self.course, NAME, self.root / "filled.csv", table(self.course, text), **options)
        return (self.root / "filled.csv").read_text(), done

    def report(self):
        return write_report(self.course, NAME, self.root / "report.html")

    def feedback(self, **options):
        return write_feedback(self.course, NAME, self.root / "feedback.zip", **options)

    def page(self, student):
        return BeautifulSoup(
            (self.course.folder("feedback", NAME, student) / f"{NAME}.html").read_text(), "html.parser"
        )

    def clinic(self, command, *arguments):
        words = [command, NAME, *map(str, arguments), "--course", str(self.root)]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout + done.stderr

    def edit(self, file, old, new):
        path = self.course.folder("source", NAME) / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def build(self):
        mistakes = build(Catalog.find(self.root), self.course.folder("source", NAME)).mistakes
        assert not mistakes, mistakes

    def add_exercise(self):
        path = self.course.folder("source", NAME) / FILE
        notebook = nbformat.read(path, 4)
        copies = json.dumps([cell | {"id": f"x{cell.id}"} for cell in notebook.cells if "triple" in cell.source])
        notebook.cells += nbformat.from_dict(json.loads(copies.replace("triple", EXTRA)))
        nbformat.write(notebook, path)
        self.edit("exercises.py", 'scaling("triple", 3)', f'scaling("triple", 3), scaling("{EXTRA}", 3)')
        self.build()

    def remove_exercise(self):
        path = self.course.folder("source", NAME) / FILE
        notebook = nbformat.read(path, 4)
        notebook.cells = [cell for cell in notebook.cells if EXTRA not in cell.source]
        nbformat.write(notebook, path)
        self.edit("exercises.py", f', scaling("{EXTRA}", 3)', "")
        self.build()
