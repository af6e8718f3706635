"""The functions that the JupyterLab extension calls, in silent requests to the kernel."""

import json
from collections.abc import Callable

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Cell
from cuda_clinic.notebook import kernel, study


def set_cells(cells: list[dict[str, str]]) -> None:
    """Give the next cell that runs the notebook's text as the editor has it."""
    kernel.editor_cells[:] = [Cell(cell["kind"], cell["source"], cell.get("gradeId")) for cell in cells]


def take_hint(exercise_id: str) -> None:
    """Count one more hint as taken, so that `hints` shows it."""
    study.take_next_hint(kernel.lesson().exercise(exercise_id))


def reset(exercise_id: str, old_text: str) -> str:
    """The exercise's starter. The text that it is about to replace is kept in the work folder, if there is one."""
    starter = study.starter_text(exercise_id)
    work = kernel.work_folder()
    if work and old_text.strip() and old_text != starter:
        with work.locked():
            work.keep(f"{exercise_id}.txt", old_text.encode(errors="replace"))
    return starter


_FUNCTIONS: dict[str, Callable[..., object]] = {"set_cells": set_cells, "take_hint": take_hint, "reset": reset}


class Reply(dict[str, object]):
    """IPython sends this to the front end as JSON."""

    def _repr_json_(self) -> dict[str, object]:
        return dict(self)


def call(request: str) -> Reply:
    """`request` is a JSON list: a function's name, then its arguments. The reply holds `value` or `error`."""
    name, *arguments = json.loads(request)
    try:
        return Reply(value=_FUNCTIONS[name](*arguments))
    except ClinicError as error:
        return Reply(error=str(error))
