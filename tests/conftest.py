"""Skips for what this machine lacks, and the fixtures that every area uses."""

import functools
import os
import shutil

import pytest

from cuda_clinic.errors import MachineError
from cuda_clinic.runner import Runner, Sandbox, choose_backend


def _problem(attempt):
    try:
        attempt()
    except MachineError as error:
        return str(error).split(". ")[0]
    return None


@functools.cache
def _lacks(marker):
    if marker == "gpu":
        return _problem(lambda: choose_backend("gpu"))
    if marker == "sandbox":
        return _problem(Sandbox.find)
    programs = {"browser": ("chromium", "chromium-browser"), "nvcc": ("nvcc",)}[marker]
    return None if any(map(shutil.which, programs)) else f"{programs[0]} is not installed"


def pytest_runtest_setup(item):
    for marker in ("gpu", "sandbox", "browser", "nvcc"):
        if item.get_closest_marker(marker) and (reason := _lacks(marker)):
            required = marker in os.environ.get("CLINIC_TESTS_REQUIRE", "").split(",")
            (pytest.fail if required else pytest.skip)(reason)


@pytest.fixture(scope="session")
def runner():
    with Runner() as shared:
        yield shared
