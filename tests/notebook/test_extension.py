"""The JupyterLab extension's source: its types, its lint, and the built form that is committed."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cuda_clinic.notebook.work.lab import BUNDLED

SOURCE = Path(__file__).parents[2] / "grader/labextension"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.node
def test_the_source_is_clean_and_builds_to_what_is_committed(tmp_path):
    source = shutil.copytree(SOURCE, tmp_path / "source", ignore=shutil.ignore_patterns("node_modules"))
    for arguments in (["ci", "--ignore-scripts"], ["run", "lint"], ["run", "build", "--", tmp_path / "built"]):
        done = subprocess.run(["npm", *arguments], cwd=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    built, committed = files_in(tmp_path / "built"), files_in(BUNDLED / "labextensions/cuda-clinic")
    different = [name for name in {*built, *committed} if built.get(name) != committed.get(name)]
    assert built and different == [], "Run `npm ci && npm run build` in grader/labextension, and commit the result."
