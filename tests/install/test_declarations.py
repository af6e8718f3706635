"""The files that say how to install agree with each other, and keep the server and the work where they should."""

import json
import re
import tomllib

import yaml

from tests.install.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_lock_file_names_versions_and_no_addresses():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.!+]+( ; [^:/]*)?", line)] == []
    wanted = {re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"]}
    assert wanted <= {line.partition("==")[0] for line in lines}


def test_conda_gets_every_dependency():
    """pip adds none there, so one that environment.yml lacks would be missing."""
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed = {line.replace("matplotlib-base", "matplotlib") for line in [*conda, *pip["pip"]]}
    assert [line for line in PROJECT["dependencies"] if line not in listed and "cuda-toolkit" not in line] == []


def test_the_container_is_published_on_loopback_only_and_keeps_work_on_the_host():
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["clinic"]
    recipe = (ROOT / "Dockerfile").read_text()
    assert service["ports"] == [f"127.0.0.1:8888:{re.search(r'--port=(.*?).]', recipe)[1]}"]
    assert service["volumes"] == [f".:{re.search(r'WORKDIR (.*)', recipe)[1]}"]
    container = json.loads((ROOT / ".devcontainer/devcontainer.json").read_text())
    assert re.search(rf"useradd .* {container['remoteUser']}\n", recipe)
    assert f"={container['customizations']['vscode']['settings']['python.defaultInterpreterPath']}\n" in recipe
