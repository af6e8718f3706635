"""Which text `check` judges: the newest that the kernel can get.

A kernel sees only the cells that are run. So the sources are, in order: the editor's text, where the JupyterLab
extension has sent it; the saved notebook, if it was saved after the answer last ran; and the text that last ran.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from IPython import get_ipython

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Cell, LessonFolder, find_answers, read_notebook
from cuda_clinic.notebook import kernel
from cuda_clinic.notebook.cells import exercise_words
from cuda_clinic.notebook.kernel import LastRun

Origin = Literal["editor", "file", "run"]


class AnswerMissing(ClinicError):
    """There is no text to judge."""


@dataclass(frozen=True)
class Answer:
    """The text to judge, and where it came from."""

    source: str
    origin: Origin
    cell_text: str  # the whole cell, of which `source` may leave out lines that only a notebook understands
    notes: Sequence[str] = ()  # about the choice among several cells
    candidates: Sequence[str] = ()  # the text of each cell that could have been chosen, where the cells are known


def saved_notebook() -> Path | None:
    """The file of the notebook that a person is running, where Jupyter or VS Code has named it."""
    if not kernel.has_front_end():
        return None
    name = get_ipython().user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    path = kernel.folder() / Path(name).name
    return path if path.suffix == ".ipynb" and path.is_file() else None


def _last_save() -> int | None:
    """Changes with each save. It is never compared with a clock, since a file server has its own."""
    path = saved_notebook()
    return path.stat().st_mtime_ns if path else None


def record_run(exercise_id: str, source: str | None) -> None:
    """Note that the running cell holds this answer; None if it names the exercise and cannot be run."""
    kernel.answers[exercise_id] = LastRun(source, kernel.request_metadata().get("cellId"), _last_save())


def forget_replaced() -> None:
    """Drop the answers of deleted cells, and of the cell that is about to run: it may now hold something else."""
    request = kernel.request_metadata()
    gone = {request.get("cellId"), *request.get("deletedCells", ())} - {None}
    for name, run in kernel.answers.items():
        if run.cell_id in gone:
            kernel.answers[name] = replace(run, source=None, last_save=_last_save())


def current_answer(lesson: LessonFolder, exercise_id: str) -> Answer:
    line = f"`%%exercise {exercise_id}`"
    if kernel.editor_cells:
        if answer := _among(kernel.editor_cells, lesson, exercise_id, "editor"):
            return answer
        raise AnswerMissing(f"No cell starts with {line}, so there is nothing to check. Put that line back.")
    run, path = kernel.answers.get(exercise_id), saved_notebook()
    answer = Answer(run.source, "run", run.source) if run and run.source is not None else None
    if path and (run is None or run.last_save != _last_save()):
        answer = _saved(path, lesson, exercise_id, otherwise=answer)
    if answer:
        return answer
    raise AnswerMissing(
        f"`{exercise_id}` has not been run as it stands, so there is nothing to check. "
        f"Run its cell, whose first line must be {line}, and then this one."
    )


def _saved(path: Path, lesson: LessonFolder, exercise_id: str, otherwise: Answer | None) -> Answer | None:
    try:
        return _among(read_notebook(path), lesson, exercise_id, "file")
    except ClinicError:  # it may be in the middle of being saved
        return otherwise


def _among(cells: Sequence[Cell], lesson: LessonFolder, exercise_id: str, origin: Origin) -> Answer | None:
    """The answer that grading would choose."""
    found = find_answers(cells, lesson)
    source = found.sources.get(exercise_id)
    if source is None:
        return None
    offers = [(cell, find_answers([cell], lesson).sources.get(exercise_id)) for cell in cells]
    holders = (cell.source for cell, offer in offers if offer == source)
    candidates = [
        cell.source
        for cell, offer in offers
        if offer is not None or exercise_id in (cell.grade_id, *exercise_words(cell.source))
    ]
    notes = [note for note in found.notes if f"{exercise_id}`" in note]
    return Answer(source, origin, next(holders, source), notes, candidates)
