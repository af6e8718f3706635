"""The CUDA C++ form of each case. The programs check their own results, so the exit status tells all."""

import subprocess

import pytest

from cuda_clinic.authoring.source import Source
from cuda_clinic.hosts.cpp.compiler import find_nvcc
from cuda_clinic.magic import without_magic
from tests.lessons.support import CATALOG

PROGRAMS = sorted(CATALOG.sources.glob("*/cpp/*.cu"))

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")


def nvcc(*arguments):
    found = find_nvcc()
    return subprocess.run(
        [found.path, *found.options, *map(str, arguments)], capture_output=True, text=True, check=False
    )


@each_program
def test_it_is_one_of_a_pair_and_uses_no_managed_memory(program):
    assert {"broken.cu", "fixed.cu"} <= {path.name for path in program.parent.iterdir()}
    text = program.read_text(encoding="utf-8")
    assert "cudaMallocManaged" not in text
    assert "__managed__" not in text


@each_program
def test_a_demonstration_runs_it(program):
    """So `verify` proves what it does. The broken one is in its cell, to be edited, and must be the file's program."""
    cells = {demo.id: without_magic(demo.cell.source).strip() for demo in Source.read(program.parents[1]).demos}
    without_header = program.read_text(encoding="utf-8").partition("\n\n")[2].strip()
    assert cells[f"cpp-{program.stem}"] in (without_header, f'#include "cpp/{program.name}"')


@pytest.mark.gpu
@pytest.mark.nvcc
@each_program
def test_only_the_fixed_program_succeeds(program, tmp_path):
    compiled = nvcc("-lineinfo", "-arch=native", program, "-o", tmp_path / "program")
    assert compiled.returncode == 0, compiled.stderr
    result = subprocess.run([tmp_path / "program"], capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode != 0) == program.stem.startswith("broken"), result.stdout + result.stderr
