"""Each released notebook, untouched, from top to bottom in a real kernel."""

import shutil
import sys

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


def test_without_a_compiler_the_cpp_cells_say_so_and_the_lesson_can_be_finished(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_BACKEND", "emulator")
    monkeypatch.setenv("PYTHONPATH", search_path())
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("NVCC_CCBIN", raising=False)
    if shutil.which("g++", path=f"{sys.prefix}/bin"):
        pytest.skip("this environment has its own g++")
    (folder,) = CATALOG.select(["01"])
    solved = nbformat.read(folder / f"{folder.name}.ipynb", 4)
    cells = {cell.id: cell for cell in solved.cells}
    ids = ["setup", "demo-cpp-broken", "demo-cpp-fixed", "overwrite-copy", "check-overwrite-copy"]
    solved.cells = [cells[id] for id in ids]
    work = shutil.copytree(folder, tmp_path / folder.name)

    NotebookClient(solved, timeout=600, resources={"metadata": {"path": work}}).execute()  # a failed check raises

    assert [id for id in ids if "need g++, which is not installed" in str(cells[id].outputs)] == ids[1:3]
