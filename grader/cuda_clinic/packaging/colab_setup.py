"""Installs CUDA Clinic and unpacks this lesson's files. None of Colab's own packages changes."""

import base64
import importlib.metadata
import io
import lzma
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

NOT_FOR_STUDENTS = ("jupyterlab", "nbgrader")


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _installed() -> dict[str, str]:
    importlib.invalidate_caches()
    found = [each for each in importlib.metadata.distributions() if "Name" in each.metadata]
    return {_name(each.name): each.version for each in reversed(found)}  # the first on the path is the one in use


def _missing(installed: dict[str, str]) -> list[str]:
    """What a student needs and Colab lacks. The CUDA packages follow Colab's CuPy, which uses them too."""
    wanted = [line for line in importlib.metadata.requires("cuda-clinic") or () if "extra ==" not in line]
    wanted = [line for line in wanted if _name(line) not in (*NOT_FOR_STUDENTS, "cuda-bindings", "cuda-toolkit")]
    is_12 = "cupy-cuda12x" in installed or installed.get("cuda-bindings", "").startswith("12.")
    suffix, usual = ("-cu12", "12.9") if is_12 else ("", "13.0")
    series = ".".join(installed.get(f"nvidia-cuda-nvrtc{suffix}", usual).split(".")[:2])
    wanted += [f"nvidia-cuda-{part}{suffix}=={series}.*" for part in ("nvrtc", "runtime", "cccl")]
    return [line for line in [*wanted, f"cuda-bindings=={usual[:2]}.*"] if _name(line) not in installed]


def _pip_install(*arguments: str, folder: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"CUDA Clinic could not be installed. Run this cell again. pip said:\n{result.stderr}")


def set_up(lesson: str, target: str, cpp: bool, payload: str) -> None:
    """`payload` is an archive of the lesson's folder, and of the wheel `target` unless that is a URL."""
    archive = zipfile.ZipFile(io.BytesIO(lzma.decompress(base64.b64decode(payload))))
    installed = _installed()
    if not {"cuda-clinic", "nbgrader"} <= installed.keys():  # a full install, away from Colab, is left alone
        print("Installing CUDA Clinic. This takes about a minute.")
        with tempfile.TemporaryDirectory() as folder:
            archive.extractall(folder)
            if "cuda-clinic" not in installed:
                _pip_install("--no-deps", target, folder=folder)
            if missing := _missing(_installed()):
                Path(folder, "pins.txt").write_text("".join(f"{name}=={to}\n" for name, to in installed.items()))
                _pip_install("--constraint", "pins.txt", *missing, folder=folder)
        importlib.invalidate_caches()
        if cpp:  # only the C++ cells need it, so a failure is shown and stops nothing
            command = [sys.executable, "-m", "cuda_clinic.hosts.cpp.install"]
            if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
                print(result.stderr)
    home = Path.cwd().parent if Path.cwd().name == lesson else Path.cwd()
    absent = [name for name in archive.namelist() if name.startswith(f"{lesson}/") and not (home / name).exists()]
    archive.extractall(home, absent)
    os.chdir(home / lesson)
    print("Ready. Go on with the next cell.")
