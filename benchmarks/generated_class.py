"""A class of any size whose scores are known in advance, as Canvas would hand it over."""

import csv
import json
import random
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic.authoring.answers import KnownAnswers
from cuda_clinic.authoring.source import Source
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.handout import is_written, tags_of
from cuda_clinic.exercises import bundled, load_lesson

NAME = "01-pointer-overwrite"
FOLDER = bundled("solutions") / NAME


@dataclass(frozen=True)
class Student:
    id: int
    answers: dict[str, str]
    points: float


def make_class(size: int) -> Iterator[Student]:
    """Every third student has one or two of the lesson's starters and wrong fixes; the rest is right."""
    rng, source = random.Random(0), Source.read(FOLDER)
    exercises = source.lesson.exercises
    known = {exercise.id: KnownAnswers(source, exercise).answers for exercise in exercises}
    for number in range(size):
        wrong = rng.sample(list(known), rng.choice((1, 2))) if number % 3 == 2 else []
        answers = {}
        for name, choices in known.items():
            text = rng.choice([one.text for one in choices if bool(one.reason) == (name in wrong)])
            # No compiler's cache may serve two students.
            answers[name] = text.replace("__global__", f"/* student {number} */ __global__") + f"\n# student {number}"
        yield Student(1000 + number, answers, sum(one.points for one in exercises if one.id not in wrong))


def write_canvas_files(course: Course, size: int, archive: Path, sheet: Path) -> None:
    notebook = json.loads((course.folder("release", NAME) / f"{NAME}.ipynb").read_text())
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as entries, sheet.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Student", "ID", "SIS Login ID", "Section", f"{NAME} (1)"])
        rows.writerow(["Points Possible", "", "", "", sum(one.points for one in load_lesson(FOLDER).exercises)])
        for student in make_class(size):
            for cell in notebook["cells"]:
                if is_written(cell):
                    cell["source"] = f"The written answer of student {student.id}."
                elif tags_of(cell).get("grade_id") in student.answers:
                    cell["source"] = student.answers[tags_of(cell)["grade_id"]]
            entries.writestr(f"studentgenerated_{student.id}_9{student.id}_{NAME}.ipynb", json.dumps(notebook))
            rows.writerow(["Student, Generated", student.id, f"s{student.id}", "A", ""])
