"""Keeps these tests away from the developer's own Jupyter files, and on the emulator unless they say otherwise."""

import pytest

from cuda_clinic.notebook.work.reset import SET_IN_KERNELS
from cuda_clinic.runner.paths import search_path


@pytest.fixture(scope="module", autouse=True)
def private_jupyter(tmp_path_factory):
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            (home / name).mkdir()
            patch.setenv(name, str(home / name))
        patch.setenv("PYTHONPATH", search_path())
        for name in ("JUPYTERHUB_USER", *SET_IN_KERNELS):
            patch.delenv(name, raising=False)
        patch.setenv("CLINIC_BACKEND", "emulator")
        yield
