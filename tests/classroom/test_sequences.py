"""Seeded random terms. After every step, the grade file must hold what a simple model says, and no other number."""

import os
import random
from dataclasses import dataclass, field

import pytest

from cuda_clinic.classroom.collect import collect, collector, filing
from cuda_clinic.classroom.grade.recorder import Recorder
from cuda_clinic.classroom.gradebook import AssignmentBook
from cuda_clinic.classroom.results import Results
from tests.classroom.downloads import download, set_due
from tests.classroom.planted import FILE, NAME, RIGHT, UNGUARDED, WRITTEN, answer
from tests.classroom.term import EXTRA, killed_after

SEEDS = int(os.environ.get("CLINIC_TEST_TERMS", "5"))
STEPS = 45
# Where a collect is killed, and whether its record has been saved by then.
COLLECT_STEPS = [
    (filing.Filing, "file", False),
    (collector, "write_intake", True),
    (filing, "_set_aside", True),
    (filing, "write_stamp", True),
]
GRADE_STEPS = [
    (AssignmentBook, "blank"),
    (Results, "retire"),
    (Recorder, "_write_notebook"),
    (AssignmentBook, "save"),
    (Results, "write"),
]


@dataclass(frozen=True)
class Upload:
    name: str
    content: str
    late: bool
    answers: dict  # by graded cell: its text, and its automatic points

    def shown(self, cell):
        """What a person who marks the cell goes by."""
        return self.answers[cell][0] if cell in self.answers else self.content


@dataclass
class Student:
    uploaded: tuple | None = None  # Canvas's number for the upload, and the upload
    collected: Upload | None = None
    graded: tuple | None = None  # the upload, and the lesson's revision
    marks: dict = field(default_factory=dict)  # by cell: the points, and what they were given for
    extended: bool = False
    last_score: float | None = None  # in the last grade file that was up to date


class Model:
    def __init__(self, term, seed):
        self.term, self.random = term, random.Random(seed)
        self.students = {f"s-{number}": Student() for number in (1, 2, 3)}
        self.cells = ["check-double", "check-triple", WRITTEN]
        self.revision, self.uploads, self.downloads = 0, 0, []
        self.interrupted = False  # after a kill, any score may be blank until the next grade

    def score(self, student):
        work, total = student.collected, 0
        for cell in self.cells:
            missing = None if work.name.endswith(".pdf") else 0
            points, given_for = student.marks.get(cell, (work.answers.get(cell, (0, missing))[1], work.shown(cell)))
            if points is None or given_for != work.shown(cell):
                return None
            total += points
        return 0 if work.late and not student.extended else total

    def is_graded(self, student):
        return student.collected and student.graded == (student.collected, self.revision)

    def check(self):
        scores = self.term.scores()
        for name, student in self.students.items():
            if self.interrupted and student.collected:
                assert scores.get(name) in (None, self.score(student)), name
            elif self.is_graded(student) and student.graded[0] is student.collected:
                assert scores[name] == self.score(student), name
                student.last_score = scores[name]
            elif not self.is_graded(student):
                assert scores.get(name) is None, name
        return scores

    def submit(self):
        for name in self.random.sample(sorted(self.students), 2):
            self.upload(self.students[name], pdf_share=0.8 if name == "s-3" else 0.1)

    def upload(self, student, pdf_share):
        choose = self.random.choice
        late = self.random.random() < 0.25
        if self.random.random() < pdf_share:
            upload = Upload("work.pdf", f"%PDF-{choose('12')}", late, {})
        else:
            texts = {name: choose([RIGHT[name], answer(name, UNGUARDED)]) for name in RIGHT}
            written = choose([None, "One.", "One.", "Two."])
            answers = {f"check-{n}": (t, (t == RIGHT[n]) * (2 if n == "double" else 3)) for n, t in texts.items()}
            answers[WRITTEN] = (written, None if written else 0)
            if f"check-{EXTRA}" in self.cells:
                answers[f"check-{EXTRA}"] = ("the starter", 0)
            padded = {name: text + choose(["", "\n"]) for name, text in texts.items()}
            upload = Upload(FILE, self.term.notebook(padded, written and written + choose(["", "\n"])), late, answers)
        self.uploads += 1
        student.uploaded = self.uploads, upload

    def collect(self):
        sent = {name: student.uploaded for name, student in self.students.items() if student.uploaded}
        files = {
            f"s{'_LATE' * upload.late}_{name[-1]}_{number}_{upload.name}": upload.content
            for name, (number, upload) in sent.items()
        }
        source = download(self.term.course, files, name=f"{len(self.downloads)}.zip")
        *step, saved = self.random.choice(COLLECT_STEPS)
        if self.random.random() < 0.3:
            if killed_after(*step, lambda: collect(self.term.course, NAME, source)):
                if not saved:
                    return
                self.interrupted = True
        else:
            collect(self.term.course, NAME, source)
        self.downloads.append(source)
        for name, (_, upload) in sent.items():
            self.students[name].collected = upload

    def collect_an_old_download(self):
        if self.downloads:
            collect(self.term.course, NAME, self.random.choice(self.downloads))

    def grade(self):
        if not self.downloads:
            return
        force = self.random.random() < 0.2
        if self.random.random() < 0.25:
            step, calls = self.random.choice(GRADE_STEPS), self.random.randint(1, 2)
            if killed_after(*step, lambda: self.term.grade(force=force), calls):
                self.interrupted = True
                return
            rows = []
        else:
            rows = self.term.grade(force=force).students
        for row in rows:
            if self.students[row.student].last_score not in (None, row.score):
                assert row.cause, row
        self.interrupted = False
        for student in self.students.values():
            student.graded, student.last_score = (student.collected, self.revision), None
        self.check_that_all_agree(rows)

    def check_that_all_agree(self, rows):
        scores, report, returned = self.check(), self.term.report(), self.term.feedback()
        assert {line.score.student: line.score.points for line in report.students} == scores
        assert set(returned.files.values()) == {name for name, score in scores.items() if score is not None}
        for row in rows:
            total = self.term.page(row.student).select_one("#total")
            assert row.score == scores[row.student] == (float(total.text.split()[0]) if total else None)
            assert bool(row.unmarked) == (row.student in report.unmarked)

    def mark(self):
        for name in self.random.sample(sorted(self.students), 2):
            self.mark_one(name, self.students[name])

    def mark_one(self, name, student):
        """The formgrader shows the work as it was last graded, even if newer work has been collected since."""
        if self.interrupted or not (student.graded and student.graded[0]):
            return
        cells = [cell for cell in self.cells if EXTRA not in cell or student.graded[1] == self.revision]
        for cell in self.random.choice([cells, cells, [WRITTEN], cells[:1]]):
            student.marks[cell] = self.random.choice([0, 0.5, 1]), student.graded[0].shown(cell)
            self.term.mark(name, cell, student.marks[cell][0])
        student.last_score = None

    def extend(self):
        name, student = self.random.choice(list(self.students.items()))
        if student.collected:
            student.extended, student.last_score = not student.extended, None
            self.term.clinic("extend", name, *(["--days", 1] if student.extended else ["--none"]))

    def edit_the_lesson(self):
        kind = self.random.choice(["reword", "code", "exercises"])
        if kind == "reword":
            self.term.edit(FILE, "Why does", "Why, why, Why does")
            return self.term.build()
        self.revision += 1
        self.term.edit("exercises.py", "import numpy as np", "import numpy as np  # edited")
        if kind == "exercises" and f"check-{EXTRA}" in self.cells:
            self.term.remove_exercise()
            self.cells.remove(f"check-{EXTRA}")
            for student in self.students.values():
                student.marks.pop(f"check-{EXTRA}", None)
        elif kind == "exercises":
            self.term.add_exercise()
            self.cells.append(f"check-{EXTRA}")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_term(term, seed):
    set_due(term.course)
    model = Model(term, seed)
    weights = {"submit": 5, "collect": 4, "grade": 5, "mark": 5, "edit_the_lesson": 1.5, "extend": 1}
    weights["collect_an_old_download"] = 1
    for step in ["submit", "submit", *model.random.choices(list(weights), list(weights.values()), k=STEPS)]:
        print(step)
        getattr(model, step)()
        model.check()
