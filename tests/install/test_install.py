"""Each way of installing gives a product that works in a clean environment, outside the checkout, with no GPU."""

import contextlib
import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import zipfile

import pytest

from tests.install.support import LESSON, ROOT, UV, answers, call, clean_variables
from tests.runner.support import eventually

pytestmark = [pytest.mark.install, pytest.mark.sandbox]


def micromamba():
    return shutil.which("micromamba") or pytest.skip("micromamba is not installed")


def start_serves_the_first_lesson(clinic, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [clinic, "start", "--no-browser", f"--port={port}", "--IdentityProvider.token=test"]
    with open(folder / "lab.log", "w") as log:
        lab = subprocess.Popen(command, cwd=folder, env=clean_variables(), stdout=log, stderr=log)
    try:
        url = f"http://127.0.0.1:{port}/api/contents/00-first-kernel/00-first-kernel.ipynb?token=test"
        assert eventually(lambda: lab.poll() is not None or answers(url), 180)
        assert lab.poll() is None, (folder / "lab.log").read_text()
    finally:
        lab.send_signal(signal.SIGTERM)
        lab.wait(60)


def use(clinic, tmp_path):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    start_serves_the_first_lesson(clinic, folder)
    checked = json.loads(call(clinic, "check", f"work/{LESSON}/{LESSON}.ipynb", "--json", cwd=folder, status=1))
    assert {(exercise["status"], exercise["backend"]) for exercise in checked["exercises"]} == {("failed", "emulator")}

    call(clinic, "init", "course", cwd=folder)
    course = folder / "course"
    submitted = course / "submitted" / "solved" / LESSON
    submitted.mkdir(parents=True)
    shutil.copy(course / "source" / LESSON / f"{LESSON}.ipynb", submitted)
    call(clinic, "grade", LESSON, "--course", course, "--on", "emulator", cwd=folder)
    with contextlib.closing(sqlite3.connect(course / "gradebook.db")) as gradebook:
        (points,) = gradebook.execute("SELECT sum(auto_score) FROM grade").fetchone()
    assert points == sum(exercise["max_points"] for exercise in checked["exercises"])


def install(target, python, tmp_path):
    call(*UV, "venv", "--python", python, "venv", cwd=tmp_path)
    call(*UV, "pip", "install", "--python", "venv/bin/python", target, cwd=tmp_path)
    return tmp_path / "venv" / "bin" / "clinic"


def test_from_a_wheel(tmp_path):
    call(*UV, "build", "--out-dir", tmp_path, cwd=ROOT)
    wheel = next(tmp_path.glob("*.whl"))
    clinic = install(wheel, sys.executable, tmp_path)
    use(clinic, tmp_path)
    assert (tmp_path / "venv/share/jupyter/labextensions/cuda-clinic/static/remoteEntry.js").is_file()
    lesson = tmp_path / "elsewhere/work" / LESSON
    assert "exercises passed" in call(clinic.with_name("ipython"), "-c", "progress()", cwd=lesson)  # with no %load_ext
    call(clinic, "package", LESSON, "--for", "gradescope", "--install-from", wheel, cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / f"{LESSON}-gradescope.zip") as autograder:
        assert {wheel.name, "constraints.txt", "setup.sh"} <= set(autograder.namelist())


def test_from_a_git_url_on_the_newest_python(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    python = sys.executable
    if shutil.which("micromamba"):
        call(
            micromamba(),
            "create",
            "--yes",
            "--prefix",
            tmp_path / "newest",
            "-c",
            "conda-forge",
            "python",
            cwd=tmp_path,
        )
        python = tmp_path / "newest" / "bin" / "python"
    use(install(f"git+{ROOT.as_uri()}", python, tmp_path), tmp_path)


def test_from_environment_yml(tmp_path):
    call(micromamba(), "create", "--yes", "--prefix", tmp_path / "conda", "--file", "environment.yml", cwd=ROOT)
    clinic = tmp_path / "conda" / "bin" / "clinic"
    assert not list((tmp_path / "conda").glob("lib/python*/site-packages/nvidia")), "they would replace conda's CUDA"
    checks = {check["name"]: check for check in json.loads(call(clinic, "doctor", "--json", cwd=tmp_path))["checks"]}
    assert str(tmp_path / "conda") in checks["nvcc"]["detail"]
    use(clinic, tmp_path)
