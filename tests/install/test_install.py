"""Each way of installing gives a product that works in a clean environment, outside the checkout, with no GPU."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.runner.support import eventually

ROOT = Path(__file__).parents[2]
LESSON = "01-pointer-overwrite"
UV = [sys.executable, "-m", "uv", "--quiet"]

pytestmark = [
    pytest.mark.install,
    pytest.mark.sandbox,
    pytest.mark.skipif(bool(os.environ.get("CLINIC_PYTHON")), reason="CLINIC_PYTHON is set, so nothing is installed"),
]


def clean_variables(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CLINIC_", "JUPYTER"))}
    path = [part for part in kept["PATH"].split(os.pathsep) if not part.startswith(str(ROOT))]
    return {**kept, "PATH": os.pathsep.join(path), "CUDA_VISIBLE_DEVICES": "", **more}


def call(*command, cwd, status=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=clean_variables(), capture_output=True, text=True)
    assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def micromamba():
    return shutil.which("micromamba") or pytest.skip("micromamba is not installed")


def answers(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10).status == 200
    except OSError:
        return False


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
    use(install(next(tmp_path.glob("*.whl")), sys.executable, tmp_path), tmp_path)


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
    use(tmp_path / "conda" / "bin" / "clinic", tmp_path)


def test_the_lock_file_names_versions_and_no_addresses():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.!+]+( ; [^:/]*)?", line)] == []
