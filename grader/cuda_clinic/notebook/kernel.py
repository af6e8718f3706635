"""What one notebook kernel holds for the course: its runner, its lesson, and the answers that were run in it."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder, load_lesson
from cuda_clinic.notebook.work.folder import START_PAGE, WorkFolder
from cuda_clinic.runner import Runner

answers: dict[str, str] = {}  # by exercise id: the cell's text when it last ran


class Interrupted(ClinicError):
    """The student stopped the cell. It is raised, so that the cells queued behind it do not run."""


@functools.cache
def folder() -> Path:
    """The notebook's folder. It is fixed when the magics load, so a later `%cd` does not lose the lesson."""
    return Path.cwd()


@functools.cache
def runner() -> Runner:
    return Runner(spare=True, folder=folder())


def has_lesson() -> bool:
    return (folder() / "exercises.py").is_file()


def lesson() -> LessonFolder:
    if not has_lesson():
        raise ClinicError(
            f"There is no exercises.py in {folder()}, and the lesson's exercises, hints and questions are in that "
            "file. Move this notebook back into its lesson's folder and restart the kernel, or run `clinic start` "
            "to restore the file."
        )
    return load_lesson(folder())


def under_nbgrader() -> bool:
    return bool(os.environ.get("NBGRADER_EXECUTION"))


def work_folder() -> WorkFolder | None:
    """Where progress is kept. Validating and grading are nobody's progress."""
    return None if under_nbgrader() else WorkFolder.around(folder())


def start_page_link() -> str:
    """The start page's address from the notebook; empty outside a work folder."""
    work = work_folder()
    return os.path.relpath(work.path / START_PAGE, folder().resolve()) if work else ""


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted(
            "Interrupted. The program was stopped, and the notebook is ready for the next cell."
        ) from None
