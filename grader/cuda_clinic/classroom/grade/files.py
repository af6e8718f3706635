"""The files of a submission that are the student's own, with their zips opened, and which of them may hold work."""

import html
import re
from collections.abc import Iterable
from pathlib import Path

from cuda_clinic.classroom.collect.sources import open_source
from cuda_clinic.classroom.collect.unpacking import MAX_ZIPS, unpack
from cuda_clinic.classroom.digests import file_digest, submitted_files
from cuda_clinic.classroom.handout import Handout
from cuda_clinic.classroom.times import TIMESTAMP_FILE
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder, read_notebook, read_text

RECEIPTS = (TIMESTAMP_FILE, "submission_secret.txt")  # nbgrader's, not the student's
PICTURES_AND_DATA = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".bmp", ".npy", ".npz", ".o", ".so", ".out", ".exe")


def own_files(folder: Path, handout: Handout, scratch: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """By name: the files, and why a zip could not be opened whole. Its files go in `scratch`, as `a.zip/FILE`."""
    files, problems = _listed(folder, "", handout), {}
    for number, name in enumerate([name for name in files if name.lower().endswith(".zip")][:MAX_ZIPS]):
        try:
            with open_source(files[name]) as entries:
                refused = unpack(((entry.parts, entry) for entry in entries), scratch / str(number))
        except ClinicError:
            continue  # it stays, as a file that cannot be read
        if refused:
            problems[name] = f"{name} holds {refused[0][0].name}, which was refused: {refused[0][1]}."
        else:
            del files[name]
        files |= _listed(scratch / str(number), f"{name}/", handout)
    return files, problems


def _listed(folder: Path, prefix: str, handout: Handout) -> dict[str, Path]:
    return {
        prefix + str(path.relative_to(folder)).encode(errors="replace").decode(): path
        for path in submitted_files(folder)
        if not (path.name in RECEIPTS or path.name.startswith(("._", ".DS_Store")) or _was_handed_out(path, handout))
    }


def _was_handed_out(path: Path, handout: Handout) -> bool:
    """A released C++ file may come back as an answer, so it counts as ours only while it is unchanged."""
    namesakes = [file for file in handout.companions if file.name == path.name]
    return any(path.suffix != ".cu" or file_digest(path) == file_digest(file) for file in namesakes)


def may_hold_other_work(path: Path, lesson: LessonFolder, answers: Iterable[str]) -> bool:
    """Whether a file in which no answer was found may still show a person other work than these `answers`."""
    if path.suffix.lower() in PICTURES_AND_DATA:
        return False
    try:
        text = read_text(path)
    except ClinicError:
        return True
    if text.lstrip().startswith("<"):
        text = html.unescape(re.sub(r"<[^<>]*>", "", text))
    elif path.suffix.lower() == ".ipynb":
        return False  # another lesson's, or damaged, which is flagged anyway
    shown = "".join(text.split())
    has_code = "__global__" in shown or any(f"def{exercise.function}(" in shown for exercise in lesson.exercises)
    graded = ["".join(answer.split()) for answer in answers]
    is_a_copy = all(answer in shown for answer in graded) and path.suffix.lower() != ".cu"
    return has_code and not is_a_copy


def is_damaged_notebook(path: Path) -> bool:
    """It may be the later copy. Another lesson's notebook, which can be read, is no such loss."""
    if path.suffix.lower() != ".ipynb":
        return False
    try:
        read_notebook(path)
    except ClinicError:
        return True
    return False
