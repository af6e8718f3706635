"""Keeps these tests away from the developer's own Jupyter files, and on the emulator unless they say otherwise."""

import os

import pytest

from tests.notebook.support import SOURCE


@pytest.fixture(scope="module", autouse=True)
def private_jupyter(tmp_path_factory):
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            (home / name).mkdir()
            patch.setenv(name, str(home / name))
        inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        patch.setenv("PYTHONPATH", os.pathsep.join([SOURCE, *inherited]))
        patch.setenv("CLINIC_BACKEND", "emulator")
        yield
