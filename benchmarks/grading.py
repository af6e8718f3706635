"""Time a generated class from Canvas's zip to Canvas's grade file, and check every score against the planted one.

python benchmarks/grading.py                 300 students, on the GPU
python benchmarks/grading.py --stock 30      also stock `nbgrader autograde` on the first 30, as plain CuPy
python benchmarks/grading.py --students 9 --on emulator
"""

import argparse
import csv
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from costs import run
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.runner import gpus
from generated_class import FOLDER, NAME, make_class, write_canvas_files
from stock import time_stock

MIB = 1 << 20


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--students", type=int, default=300)
    parser.add_argument("--on", choices=("gpu", "emulator"), default="gpu")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--no-sandbox", action="store_true")
    parser.add_argument("--stock", type=int, metavar="SAMPLE", help="also time stock nbgrader on this many")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    given = parser.parse_args()
    if given.stock is not None and (given.on != "gpu" or given.stock < 3):
        parser.error("--stock needs the GPU and a sample of at least 3")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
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
