import json
import re
import shlex
import socket
import sys
from pathlib import Path

import pytest

from cuda_clinic.errors import MachineError
from cuda_clinic.exercises import bundled
from cuda_clinic.runner import Runner, Sandbox, refusals
from tests.runner.support import BACKENDS, HEALTHY


@pytest.fixture(scope="module")
def boxed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADER_SECRET", "1")
        with Runner(sandbox=Sandbox.find(hide=[Path(json.__file__).parents[1] / "wsgiref"])) as runner:
            runner.warm("emulator")
            yield runner


@pytest.mark.sandbox
@pytest.mark.parametrize("on", BACKENDS)
def test_kernels_run_inside(boxed, on):
    assert boxed.run(HEALTHY, on).stdout == "[0, 1, 2, 3]\n"


@pytest.mark.sandbox
def test_only_allowed_folders_are_in_sight(boxed, runner, tmp_path):
    (tmp_path / "gradebook.db").touch()
    masked = Path(json.__file__).parents[1] / "wsgiref" / "util.py"
    paths = [str(path) for path in (tmp_path / "gradebook.db", bundled("solutions"), __file__, masked)]
    source = f"import os\nprint([os.path.exists(path) for path in {paths}])"
    assert runner.run(source, "emulator").stdout == "[True, True, True, True]\n"
    assert boxed.run(source, "emulator").stdout == "[False, False, False, False]\n"


@pytest.mark.sandbox
def test_nothing_outside_the_scratch_folder_can_be_written(boxed):
    paths = [".", "/", "/usr", "/dev", "/proc/sys/kernel/hostname", sys.prefix]
    source = f"import os\nprint([path for path in {paths} if os.access(path, os.W_OK)])"
    assert boxed.run(source, "emulator").stdout == "['.']\n"


@pytest.mark.sandbox
def test_the_network_is_out_of_reach(boxed, runner):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"import socket\nsocket.create_connection({server.getsockname()}, 5)"
        assert runner.run(source, "emulator").error is None
        assert boxed.run(source, "emulator").error.startswith(("ConnectionRefusedError", "OSError"))


@pytest.mark.sandbox
def test_the_graders_variables_and_processes_are_out_of_sight(boxed):
    run = boxed.run("import os, psutil\nprint('GRADER_SECRET' in os.environ, len(psutil.pids()))", "emulator")
    assert run.stdout == "False 4\n"  # bubblewrap, the fork server, the supervisor and the worker


def test_a_missing_bubblewrap_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(MachineError, match=r"not installed.*apt install bubblewrap.*--no-sandbox"):
        Sandbox.find()


def failing_bwrap(folder, complaint):
    (folder / "bwrap").write_text(f"#!/bin/sh\necho {shlex.quote(complaint)} >&2\nexit 1\n")
    (folder / "bwrap").chmod(0o755)


@pytest.mark.parametrize(
    ("complaint", "container", "cure"),
    [
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", False, "apparmor_parser -r"),
        ("setting up uid map: Permission denied", False, "apparmor_parser -r"),
        ("setting up uid map: Permission denied", True, "on the host.*seccomp=unconfined"),
        ("No permissions to create a new namespace", False, "unprivileged_userns_clone=1"),
        ("No permissions to creating new namespace", True, "seccomp=unconfined"),
        ("Creating new namespace failed: Operation not permitted", True, "seccomp=unconfined"),
        ("Failed to make / slave: Permission denied", True, "apparmor=unconfined"),
        ("Can't mount proc on /newroot/proc: Operation not permitted", True, "systempaths=unconfined"),
        ("Creating new namespace failed: nesting depth exceeded (ENOSPC)", True, "max_user_namespaces"),
        ("something new", False, "must be allowed"),
    ],
)
def test_each_refusal_of_bubblewrap_gets_its_cure(monkeypatch, tmp_path, complaint, container, cure):
    failing_bwrap(tmp_path, complaint)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(refusals, "in_container", lambda: container)
    with pytest.raises(MachineError, match=f"does not work here: {re.escape(complaint)}.*{cure}.*--no-sandbox"):
        Sandbox.find()


@pytest.mark.sandbox
def test_a_refused_bubblewrap_gives_way_to_one_that_works(monkeypatch, tmp_path):
    failing_bwrap(tmp_path, "loopback: Failed RTM_NEWADDR")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert not Sandbox.find().words[0].startswith(str(tmp_path))
