"""What one notebook kernel holds for the course: its runner, its lesson, and the answers that were run in it."""

import functools
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from IPython import get_ipython

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Cell, LessonFolder, load_lesson
from cuda_clinic.notebook.work.folder import START_PAGE, WorkFolder
from cuda_clinic.runner import Limits, Runner


@dataclass(frozen=True)
class LastRun:
    """An answer as it last ran."""

    source: str | None  # None once its cell is known to hold no answer that can run
    cell_id: str | None  # None where the front end does not say
    last_save: int | None  # the notebook file's modification time at that moment


answers: dict[str, LastRun] = {}  # by exercise id
editor_cells: list[Cell] = []  # what the extension sent for the running cell, or Validate for all; otherwise empty
hints_shown: dict[str, int] = {}  # by exercise id, for notebooks that are in no work folder


@functools.cache
def folder() -> Path:
    """The notebook's folder. It is fixed when the magics load, so a later `%cd` does not lose the lesson."""
    return Path.cwd()


@functools.cache
def runner() -> Runner:
    return Runner(Limits.for_one_person(), spare=True, folder=folder())


def runner_for(seconds: float | None) -> AbstractContextManager[Runner]:
    """A cell with a time limit of its own gets a runner of its own."""
    return Runner(Limits.for_one_person(seconds), folder=folder()) if seconds else nullcontext(runner())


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


def _request() -> dict[str, Any]:
    """The message that started the running cell; empty outside a kernel."""
    running = getattr(get_ipython(), "kernel", None)
    return running.get_parent() if running else {}


def request_metadata() -> dict[str, Any]:
    return _request().get("metadata") or {}


def has_front_end() -> bool:
    """Whether a person is watching. Programs that execute a notebook say that they cannot answer prompts."""
    return not under_nbgrader() and bool(_request().get("content", {}).get("allow_stdin"))
