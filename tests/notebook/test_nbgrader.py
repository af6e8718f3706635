"""`check` under stock nbgrader, where there is no front end."""

import subprocess
import sys

import pytest

from cuda_clinic.notebook.work.folder import WorkFolder
from cuda_clinic.notebook.work.install import install
from tests.notebook.support import PATIENCE, SOLUTION, STARTER, make_course


@pytest.mark.parametrize(("answer", "report"), [(SOLUTION, "Success!"), (STARTER, "has not passed")])
def test_validate_reports_the_verdict_and_leaves_progress_alone(tmp_path, answer, report):
    lesson = make_course(tmp_path / "course", answer=answer)
    work = WorkFolder(tmp_path / "work")
    install(lesson.parent, work)
    command = [sys.executable, "-m", "nbgrader", "validate", f"--Execute.timeout={PATIENCE}", f"{lesson.name}.ipynb"]
    validated = subprocess.run(command, cwd=work.path / lesson.name, capture_output=True, text=True)
    assert report in validated.stdout, validated.stderr
    assert not (work.state / "progress.json").exists()
