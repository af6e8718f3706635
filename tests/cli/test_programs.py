import json
import os
import subprocess
import sys

import nbformat
import pytest

from cuda_clinic.exercises import bundled
from cuda_clinic.runner.paths import search_path
from tests.runner.support import HEALTHY, ILLEGAL_ADDRESS, fake_driver

LESSON = "01-pointer-overwrite"


def clinic(*words, **variables):
    command = [sys.executable, "-m", "cuda_clinic", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture
def script(tmp_path):
    def write(source):
        (tmp_path / "program.py").write_text(source)
        return tmp_path / "program.py"

    return write


@pytest.mark.parametrize(
    ("source", "status", "kinds"),
    [
        (HEALTHY, 0, []),
        (ILLEGAL_ADDRESS, 1, ["host-pointer"]),
        ("import cupy\ncupy.cuda.runtime.createTextureObject(0, 0)", 3, ["unsupported"]),
    ],
    ids=["clean", "faulty", "unsupported"],
)
def test_run_prints_one_object_and_a_status(script, source, status, kinds):
    result = clinic("run", script(source), "--json", CLINIC_BACKEND="emulator")
    printed = json.loads(result.stdout)
    assert (result.returncode, printed["backend"], [f["kind"] for f in printed["findings"]]) == (
        status,
        "emulator",
        kinds,
    )
    assert (printed["error"] is None) == (status == 0)


def test_a_script_can_import_its_neighbour_and_its_text_stays_text(script, tmp_path):
    (tmp_path / "neighbour.py").write_text("TEXT = '[bold]:smile:[/bold]'")
    result = clinic("run", script("import neighbour\nprint(neighbour.TEXT)"), "--on", "emulator")
    assert "[bold]:smile:[/bold]" in result.stdout


def test_a_script_gets_its_arguments_as_typed(script):
    words = ["two words", "--json", "$HOME"]
    result = clinic("run", script("import sys\nprint(sys.argv[1:])"), "--on", "emulator", "--", *words)
    assert (result.returncode, result.stdout.splitlines()[1]) == (0, repr(words))


@pytest.mark.parametrize("words", [["--bogus"], ["--seed", "-1"], ["--seed"]])
def test_a_refused_command_line_still_gives_one_object(words):
    result = clinic("check", "a.ipynb", "--json", *words)
    assert (result.returncode, words[0] in json.loads(result.stdout)["error"]) == (2, True)


def test_a_missing_dependency_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['typer'] = None")
    result = clinic("doctor", PYTHONPATH=os.pathsep.join([str(tmp_path), search_path()]))
    assert (result.returncode, "no module `typer`" in result.stderr) == (2, True)


def test_a_reader_that_stops_early_is_no_error(script):
    command = [sys.executable, "-m", "cuda_clinic", "run", script("print(1)"), "--on", "emulator", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_that_knows_only_ascii(script):
    result = clinic("run", script("print('\\u00e9')"), "--on", "emulator", PYTHONIOENCODING="ascii")
    assert (result.returncode, "\\xe9" in result.stdout) == (0, True)


@pytest.mark.parametrize(("folder", "status", "verdicts"), [("solutions", 0, {"passed"}), ("notebooks", 1, {"failed"})])
def test_check_finds_the_lesson_of_a_notebook_that_was_moved(tmp_path, folder, status, verdicts):
    (tmp_path / "mine.ipynb").write_bytes((bundled(folder) / LESSON / f"{LESSON}.ipynb").read_bytes())
    result = clinic("check", tmp_path / "mine.ipynb", "--on", "emulator", "--json")
    exercises = json.loads(result.stdout)["exercises"]
    assert (result.returncode, {exercise["status"] for exercise in exercises}) == (status, verdicts)
    assert all(exercise["points"] == exercise["max_points"] * (1 - status) for exercise in exercises)


def refused(result, cause):
    assert result.returncode == 2
    assert cause in result.stderr


def test_bad_input_is_named(script, tmp_path):
    refused(clinic("run", tmp_path / "absent.py"), "absent.py does not exist")
    refused(clinic("run", script(""), "--on", "cpu"), "Choose auto, gpu, emulator or legacy")
    path = tmp_path / "a.ipynb"
    path.write_text('{"cells": [')
    refused(clinic("check", path, "--on", "emulator"), "a.ipynb is damaged")
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("%%exercise novel\n")]), path)
    refused(clinic("check", path, "--on", "emulator"), "No lesson has an exercise `novel`")
    refused(clinic("check", path, "--on", "legacy"), "cannot judge")


def test_a_missing_nvrtc_is_named(script, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['cuda.bindings'] = None")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    refused(clinic("run", script(HEALTHY), "--on", "emulator", PYTHONPATH=path), "NVRTC")


def test_a_driver_too_old_for_cupy_is_reported_and_never_silently_replaced(script, tmp_path):
    old = fake_driver(tmp_path, 11040)
    refused(clinic("run", script(HEALTHY), "--on", "auto", **old), "CUDA 11.4 at most, which is too old for CuPy")
    result = clinic("doctor", "--json", **old)
    states = {check["name"]: check["state"] for check in json.loads(result.stdout)["checks"]}
    assert (result.returncode, states["GPU"]) == (2, "broken")


def test_without_a_gpu_auto_is_the_emulator(script, tmp_path):
    none = fake_driver(tmp_path, 13000, status=100)
    assert json.loads(clinic("run", script(""), "--on", "auto", "--json", **none).stdout)["backend"] == "emulator"
    refused(clinic("run", script(""), "--on", "gpu", **none), "no NVIDIA GPU")


def test_figures_are_saved_beside_earlier_ones(script, tmp_path):
    (tmp_path / "figure-1.png").write_text("mine")
    program = script("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    result = clinic("run", program, "--on", "emulator", "--figures", tmp_path)
    assert (result.returncode, (tmp_path / "figure-1.png").read_text()) == (0, "mine")
    assert (tmp_path / "figure-2.png").read_bytes().startswith(b"\x89PNG")
