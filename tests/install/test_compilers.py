"""Finding nvcc and g++, and saying which CUDA fits a GPU."""

import os
import subprocess
import sys

import pytest

from cuda_clinic.errors import MachineError
from cuda_clinic.hosts.cpp import compiler
from cuda_clinic.runner import Sandbox, hardware


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def toolkit(root, major, newest_gcc=14):
    (root / "include/crt").mkdir(parents=True)
    (root / "include/crt/host_config.h").write_text(f"#if __GNUC__ > {newest_gcc}\n")
    plan = f'#$ _HERE_={root}/bin\n#$ g++ "-I{root}/include" -D__CUDACC_VER_MAJOR__={major} -D__CUDACC_VER_MINOR__=8'
    return script(root / "bin/nvcc", f"echo '{plan}' >&2")


@pytest.fixture
def find(tmp_path, monkeypatch):
    """`find_nvcc` on a machine whose only programs are g++ 13 and the nvccs that it is given."""
    script(tmp_path / "bin/g++", "echo 13")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("NVCC_CCBIN", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))

    def among(*candidates, **options):
        monkeypatch.setattr(compiler, "_candidates", lambda: candidates)
        return compiler.find_nvcc.__wrapped__(**options)

    return among


def test_the_first_nvcc_that_fits_is_taken(find, tmp_path):
    broken = script(tmp_path / "broken/nvcc", "exit 1")
    old, newer, newest = (toolkit(tmp_path / str(major), major) for major in (11, 12, 13))
    found = find(broken, old, newest, newer)
    assert (found.path, found.version) == (newest, (13, 8))
    assert tmp_path / "13" in found.folders
    assert tmp_path not in found.folders
    assert find(newest, newer, newest_major=12).path == newer


def test_an_older_gcc_is_used_where_nvcc_needs_it(find, tmp_path):
    nvcc = toolkit(tmp_path / "cuda", 12, newest_gcc=12)
    with pytest.raises(MachineError, match=r"g\+\+ 7 to 12, .* is version 13.*apt install g\+\+-12"):
        find(nvcc)
    older = script(tmp_path / "bin/g++-12", "echo 12.3.0")
    assert find(nvcc).options == ("-ccbin", str(older))


def test_what_is_missing_is_named_with_its_cure(find, tmp_path):
    with pytest.raises(MachineError, match=r"need nvcc. It is not installed.*pip install --target"):
        find()
    with pytest.raises(MachineError, match=r"is for CUDA 13, and CUDA 12 is needed.*cuda-version=12"):
        find(toolkit(tmp_path / "cuda", 13), newest_major=12)
    (tmp_path / "bin/g++").unlink()
    with pytest.raises(MachineError, match=r"apt install g\+\+.*CuPy lessons work without"):
        find(tmp_path / "cuda/bin/nvcc")


@pytest.mark.nvcc
@pytest.mark.sandbox
def test_nvcc_works_in_the_sandbox():
    nvcc, sandbox = compiler.find_nvcc(), Sandbox.find()
    command = sandbox.wrap([str(nvcc.path), *nvcc.options, "-E", "-x", "cu", os.devnull], gpu=False)
    assert "cudaMalloc" in subprocess.check_output(command, env=sandbox.environment(), text=True)


@pytest.mark.parametrize(
    ("driver", "architecture", "cause"), [(12040, 80, "runs CUDA 12.4 at most"), (13000, 70, "V100 needs CUDA 12")]
)
def test_cuda_13_beside_a_gpu_that_needs_12_is_reported(monkeypatch, driver, architecture, cause):
    installed = {"cupy-cuda12x": "14.0.1", "nvidia-cuda-nvrtc": "13.0.88"}
    monkeypatch.setattr(hardware, "_installed", lambda *names: {n: installed[n] for n in names if n in installed})
    problem = hardware._cupy_problem(hardware.Hardware((hardware.Gpu(0, "V100", architecture),), driver))
    assert cause in problem
    assert "`pip uninstall nvidia-cuda-nvrtc`" in problem
