"""Every bundled lesson, so that a new folder is tested with no change here."""

from pathlib import Path

import pytest

from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.exercises import load_lesson

CATALOG = Catalog.find(Path(__file__).parents[2])


def _case(folder):
    is_cpp = any(exercise.cpp for exercise in load_lesson(folder).exercises)
    return pytest.param(folder, id=folder.name, marks=[pytest.mark.nvcc] * is_cpp)


each_lesson = pytest.mark.parametrize("folder", [_case(folder) for folder in CATALOG.lessons()])
