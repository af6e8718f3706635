import pytest

from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.authoring.scaffold import scaffold
from cuda_clinic.runner.paths import search_path
from tests.authoring.support import NAME


@pytest.fixture(autouse=True)
def importable_from_any_folder(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", search_path())


@pytest.fixture
def catalog(tmp_path):
    """An empty checkout, in a folder whose name would upset a glob or a regular expression."""
    root = tmp_path / "c++ [fall]"
    (root / "solutions").mkdir(parents=True)
    (root / "notebooks").mkdir()
    return Catalog.find(root)


@pytest.fixture
def lesson(catalog):
    return scaffold(catalog, NAME)
