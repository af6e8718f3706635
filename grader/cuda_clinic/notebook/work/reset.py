"""Puts one exercise's starter back into a student's notebook."""

from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder
from cuda_clinic.exercises.declare import check_id
from cuda_clinic.files import write_atomically
from cuda_clinic.notebook.cells import exercise_words
from cuda_clinic.notebook.work.folder import WorkFolder
from cuda_clinic.notebook.work.starters import starter_of


@dataclass(frozen=True)
class Reset:
    """What a reset did."""

    notebook: Path
    changed: bool
    kept: Path | None = None  # the file that holds the old answer


def reset_exercise(work: WorkFolder, exercise_id: str) -> Reset:
    """Give one exercise its starter back. Every other cell stays as it is, and the old answer is kept."""
    lesson, starter = starter_of(exercise_id)
    path = work.path / lesson.name / lesson.notebook.name
    with work.locked():
        notebook = _read(path)
        notary = NotebookNotary()
        trusted = notary.check_signature(notebook)
        answers = _answer_cells(notebook, exercise_id)
        edited = [cell.source for cell in answers if cell.source != starter]
        if answers and not edited:
            return Reset(path, changed=False)
        kept = work.keep(f"{exercise_id}.txt", "\n\n".join(edited).encode(errors="replace")) if edited else None
        for cell in answers or [_restore_cell(notebook, lesson, exercise_id)]:
            cell.update(source=starter, outputs=[], execution_count=None)
        write_atomically(path, (nbformat.writes(notebook) + "\n").encode())
    if trusted:  # JupyterLab strips the saved pictures from a notebook whose signature does not match
        notary.sign(nbformat.read(path, as_version=4))
    return Reset(path, changed=True, kept=kept)


def _read(path: Path) -> nbformat.NotebookNode:
    if not path.is_file():
        raise ClinicError(f"{path} does not exist. `clinic start` puts a fresh copy there.")
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise ClinicError(
            f"{path} is not a readable notebook, so it is unchanged. Rename it, and `clinic start` gives a fresh copy."
        ) from error


def _grade_id(cell: nbformat.NotebookNode) -> str:
    return cell.metadata.get("nbgrader", {}).get("grade_id", "")


def _answer_cells(notebook: nbformat.NotebookNode, exercise_id: str) -> list[nbformat.NotebookNode]:
    """Copies of the cell count too: grading would take an edited copy for the answer."""
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell for cell in code if exercise_id in (exercise_words(cell.source) or [_grade_id(cell)])]


def _restore_cell(notebook: nbformat.NotebookNode, lesson: LessonFolder, exercise_id: str) -> nbformat.NotebookNode:
    """Put a deleted answer cell back above its check, or else at the end."""
    cell = _answer_cells(_read(lesson.notebook), exercise_id)[0]
    if any(other.get("id") == cell.get("id") for other in notebook.cells):
        cell.id = nbformat.v4.new_code_cell().id
    checks = (index for index, other in enumerate(notebook.cells) if _grade_id(other) == check_id(exercise_id))
    notebook.cells.insert(next(checks, len(notebook.cells)), cell)
    return cell
