"""Every bundled lesson, so that a new folder is tested with no change here."""

from pathlib import Path

import pytest

from cuda_clinic.authoring.catalog import Catalog

CATALOG = Catalog.find(Path(__file__).parents[2])

each_lesson = pytest.mark.parametrize("folder", CATALOG.lessons(), ids=lambda folder: folder.name)
