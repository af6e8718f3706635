"""The Dockerfile's own steps, carried out in a bootstrapped Debian, because CI has no Docker engine."""

import json
import os
import re
import shutil
import socket
import subprocess

import pytest

from tests.install.debian import Debian
from tests.install.support import LESSON, ROOT, answers
from tests.runner.support import eventually

pytestmark = [pytest.mark.install, pytest.mark.root, pytest.mark.sandbox, pytest.mark.slow]


def ignored(folder, names):
    patterns = (ROOT / ".dockerignore").read_text().split()
    here = [line.removeprefix("**/") for line in patterns if line.startswith("**/") or os.path.samefile(folder, ROOT)]
    return shutil.ignore_patterns(*here)(folder, names)


def build(debian):
    """Returns the instructions that take effect only when the container starts."""
    later = {}
    for word, rest in re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M):
        if word == "RUN":
            debian.run("sh", "-c", rest)
        elif word == "COPY":
            source, target = rest.split()
            shutil.copytree(ROOT / source, debian.root / target[1:], ignore=ignored)
        elif word in ("ARG", "ENV"):
            name, value = rest.split("=")
            debian.variables[name] = debian.run("sh", "-c", f"printf %s {value}")
        else:
            later[word] = rest
    assert later.keys() == {"FROM", "WORKDIR", "EXPOSE", "ENTRYPOINT", "CMD"}
    assert later["FROM"].startswith("debian:bookworm")
    return later


def test_the_image_serves_the_course_and_saves_work_as_the_folders_owner(tmp_path):
    debian = Debian(tmp_path / "root")
    image = build(debian)
    course = debian.root / image["WORKDIR"][1:]
    course.mkdir()
    os.chown(course, 4321, 4321)
    entry = json.loads(image["ENTRYPOINT"])

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # This root shares the machine's network, where a container has its own, so the server must stay on loopback.
    start = json.loads(image["CMD"].replace("0.0.0.0", "127.0.0.1").replace("8888", str(port)))
    command = debian.command(*entry, *start, "--IdentityProvider.token=test", folder=image["WORKDIR"])
    server = subprocess.Popen(command, env=debian.variables)
    try:
        url = f"http://127.0.0.1:{port}/api/contents/{LESSON}/{LESSON}.ipynb"
        assert eventually(lambda: server.poll() is not None or answers(f"{url}?token=test"), 300)
        assert server.poll() is None
        assert not answers(url)
    finally:
        server.kill()
        server.wait()
    notebook = f"work/{LESSON}/{LESSON}.ipynb"
    assert (course / notebook).stat().st_uid == 4321

    def clinic(*words, status=0):
        return json.loads(debian.run(*entry, "clinic", *words, "--json", folder=image["WORKDIR"], status=status))

    states = {check["name"]: check["state"] for check in clinic("doctor")["checks"]}
    assert (states["emulator"], states["nvcc"]) == ("ok", "ok")
    assert {each["status"] for each in clinic("check", notebook, status=1)["exercises"]} == {"failed"}
    program = clinic("run", f"work/{LESSON}/cpp/fixed.cu")
    assert (program["error"], program["findings"]) == (None, [])
