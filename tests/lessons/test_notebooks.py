"""Each released notebook, untouched, from top to bottom in a real kernel."""

import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from cuda_clinic.authoring.source import grading
from cuda_clinic.runner.paths import search_path
from tests.lessons.support import CATALOG, each_lesson


@each_lesson
@pytest.mark.parametrize("on", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_only_the_test_cells_fail(folder, on, tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_BACKEND", on)
    monkeypatch.setenv("PYTHONPATH", search_path())
    work = shutil.copytree(CATALOG.releases / folder.name, tmp_path / folder.name)
    notebook = nbformat.read(work / f"{folder.name}.ipynb", 4)

    NotebookClient(notebook, allow_errors=True, timeout=600, resources={"metadata": {"path": work}}).execute()

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    errors = {cell.id: output.ename for cell in code for output in cell.outputs if output.output_type == "error"}
    assert errors == {cell.id: "AnswerFailed" for cell in code if grading(cell).get("grade")}
    assert [cell.id for cell in code if cell.source.startswith("%%") and not cell.outputs] == []
    assert [output.text for cell in code for output in cell.outputs if output.get("name") == "stderr"] == []
