"""Time a generated class from Canvas's zip to Canvas's grade file, and check every score against the planted one.

    python benchmarks/grading.py                 300 students, on the GPU
    python benchmarks/grading.py --stock 30      also stock `nbgrader autograde` on the first 30, as plain CuPy
    python benchmarks/grading.py --students 9 --on emulator
    python benchmarks/grading.py --overhead 300 3000

`--overhead` runs no student's code. It replays verdicts, so it measures only the grader's own serial work: reading
submissions, and writing notebooks, records and the gradebook.
"""

import argparse
import csv
import json
import multiprocessing
import os
import pickle
import random
import re
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import nbformat
import psutil
from nbformat.v4 import new_code_cell, new_notebook

import cuda_clinic
from cuda_clinic.authoring.answers import KnownAnswers
from cuda_clinic.authoring.settings import CONFIG_FILE
from cuda_clinic.authoring.source import Source
from cuda_clinic.classroom import pools
from cuda_clinic.classroom.collect import collect
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.grading import Options, grade
from cuda_clinic.classroom.handout import is_written, tags_of
from cuda_clinic.classroom.jobs import Job, Judged, run_job
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.exercises import Exercise, bundled, load_lesson
from cuda_clinic.exercises.trial import draw_cases
from cuda_clinic.runner import gpus

NAME = "01-pointer-overwrite"
FOLDER = bundled("solutions") / NAME
MIB = 1 << 20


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


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: int  # the command's own process at its peak
    family_memory: int  # with every process that it started, counting shared pages in each


def run(folder: Path, module: str, *arguments: object) -> Cost:
    paths = [str(Path(cuda_clinic.__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in paths if path),
        "CUPY_CACHE_DIR": str(folder / "cupy-cache"),
    }
    own = family = 0
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, "-m", module, *map(str, arguments)]
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                own = max(own, process.memory_info().rss)
                family = max(family, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-4000:]}")
    return Cost(seconds, own, family)


def time_clinic(folder: Path, size: int, options: list[str]) -> float:
    course = create_course(folder / "course", [FOLDER])
    archive, sheet, filled = folder / "submissions.zip", folder / "grades.csv", folder / "filled.csv"
    write_canvas_files(course, size, archive, sheet)
    steps: dict[str, Sequence[object]] = {
        "collect": [archive, "--roster", sheet],
        "grade": options,
        "export": ["--into", sheet, "--output", filled, "--automatic-only"],
    }
    costs = {}
    for step, arguments in steps.items():
        costs[step] = cost = run(course.root, "cuda_clinic", step, NAME, *arguments)
        print(
            f"{step:8}{cost.seconds:7.1f} s, {cost.seconds / size:.3f} s each; peak memory {cost.memory // MIB} MiB, "
            f"{cost.family_memory // MIB} MiB with its workers",
            flush=True,
        )
    with filled.open(encoding="utf-8-sig", newline="") as file:
        scores = {row[1]: float(row[-1]) for row in list(csv.reader(file))[2:] if row[-1]}
    wrong = [
        f"s{student.id} got {scores.get(str(student.id))}, not {student.points}"
        for student in make_class(size)
        if scores.get(str(student.id)) != student.points
    ]
    if wrong:
        run(course.root, "cuda_clinic", "report", NAME)
        sys.exit(f"{len(wrong)} scores are not as planted (--keep DIR keeps the course): {'; '.join(wrong[:20])}")
    print(f"All {size} scores in the grade file are as planted.", flush=True)
    return costs["grade"].seconds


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
    return re.sub(r"(?m)^%%exercise.*\n", "", answer).replace('__name__ == "__main__"', "False")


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
        tags = tags | {"grade": True, "solution": False, "grade_id": f"check-{exercise.id}", "points": exercise.points}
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


def replayed_grading(root: Path, verdicts: dict[str, Judged]) -> tuple[float, float, int]:
    """Wall time, CPU time and peak memory of grading when judging costs nothing. Run it in a fresh process."""

    def replay(job: Job) -> list[Judged]:
        return [verdicts[unsigned(text)] for text in job.answers.values()]

    start, cpu = time.perf_counter(), time.process_time()
    with patch.object(pools, "run_job", replay):
        summary = grade(Course(root), NAME, Options(on="emulator", sandboxed=False, jobs=1))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    planted = [student.points for student in make_class(len(summary.students))]
    assert [row.points for row in summary.students] == planted
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, cpu, int(peak) * 1024


def unsigned(answer: str) -> str:
    return re.sub(r"student \d+", "", answer)


def measure_overhead(folder: Path, sizes: list[int]) -> None:
    verdicts: dict[str, Judged] = {}
    for student in make_class(max(sizes)):
        if new := {name: text for name, text in student.answers.items() if unsigned(text) not in verdicts}:
            job = Job(lesson=FOLDER, answers=new, backend="emulator", seed=0, sandboxed=False, hide=(), turn=0)
            verdicts |= {unsigned(one.verdict.source): one for one in run_job(job)}
    print("The grader's own work, with verdicts replayed and no student's code run:")
    for size in sizes:
        course = create_course(folder / f"class-{size}", [FOLDER])
        write_canvas_files(course, size, folder / "submissions.zip", folder / "grades.csv")
        collect(course, NAME, folder / "submissions.zip")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, cpu, memory = fresh.submit(replayed_grading, course.root, verdicts).result()
        print(f"{size:6} students: {seconds:6.1f} s, {cpu / size:.4f} CPU s each; peak memory {memory // MIB} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--students", type=int, default=300)
    parser.add_argument("--on", choices=("gpu", "emulator"), default="gpu")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--no-sandbox", action="store_true")
    parser.add_argument("--stock", type=int, metavar="SAMPLE", help="also time stock nbgrader on this many")
    parser.add_argument("--overhead", type=int, nargs="+", metavar="SIZE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    given = parser.parse_args()
    if given.stock is not None and (given.on != "gpu" or given.stock < 3):
        parser.error("--stock needs the GPU and a sample of at least 3")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        if given.overhead:
            return measure_overhead(folder, given.overhead)
        device = ", ".join(gpu.name for gpu in gpus()) if given.on == "gpu" else "the emulator"
        sandbox = "without" if given.no_sandbox else "with"
        print(f"{given.students} students on {device}, {len(os.sched_getaffinity(0))} cores, {sandbox} the sandbox")
        options = ["--on", given.on, *["--no-sandbox"] * given.no_sandbox, *["--jobs", given.jobs] * bool(given.jobs)]
        ours = time_clinic(folder, given.students, options)
        if given.stock:
            theirs = time_stock(folder, given.stock, given.students)
            print(f"Stock, projected to the class: {theirs:.0f} s, or {theirs / ours:.1f} times `clinic grade`.")


if __name__ == "__main__":
    main()
