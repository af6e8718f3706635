import base64
import io
import json
import lzma
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from cuda_clinic.classroom.grade.written import find_written
from cuda_clinic.classroom.handout import Handout
from cuda_clinic.classroom.links import without_links_to_files
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import read_notebook
from cuda_clinic.hosts.cpp import compiler
from cuda_clinic.packaging import colab_setup
from cuda_clinic.packaging.archive import zipped
from tests.install.support import LESSON, ROOT, UV, call, clean_variables
from tests.packaging import cpp_lesson
from tests.packaging.support import answered, package, solutions

# What the runtime with a GPU had besides, while it was on CUDA 12.
CUDA_12 = {
    "cupy-cuda12x": "14.0.1",
    "cuda-bindings": "12.9.7",
    "nvidia-cuda-nvrtc-cu12": "12.8.93",
    "nvidia-cuda-runtime-cu12": "12.8.90",
}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    return package("colab", tmp_path_factory.mktemp("colab") / "lesson.ipynb")


def carried(notebook):
    code = "".join(json.loads(notebook.read_text())["cells"][0]["source"])
    return zipfile.ZipFile(io.BytesIO(lzma.decompress(base64.b64decode(code.split("'")[-2]))))


def test_it_carries_the_released_lesson_and_no_solution(notebook):
    nbformat.validate(nbformat.read(notebook, 4))
    files = carried(notebook)
    release = ROOT / "notebooks" / LESSON
    (wheel,) = (name for name in files.namelist() if not name.startswith(LESSON))
    assert {name: files.read(name) for name in files.namelist() if name != wheel} == {
        f"{LESSON}/{path.relative_to(release)}": path.read_bytes()
        for path in release.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert not [name for name in zipfile.ZipFile(files.open(wheel)).namelist() if "/solutions/" in name]
    assert notebook.stat().st_size < 2 << 20


def test_a_url_is_installed_from_and_stays_text(tmp_path):
    url = "https://example.org/it's/cuda_clinic-1-py3-none-any.whl"
    notebook = package("colab", tmp_path / "lesson.ipynb", "--install-from", url)
    last = json.loads(notebook.read_text())["cells"][0]["source"][-1]
    assert eval(last, {"set_up": lambda lesson, target, *_: target}) == url
    assert all(name.startswith(LESSON) for name in carried(notebook).namelist())


def test_a_wheel_is_carried_without_its_course(tmp_path):
    kept = {"cuda_clinic/packaging/autograder.py": b"", "cuda_clinic-7.dist-info/METADATA": b"Name: cuda-clinic"}
    (tmp_path / "any.whl").write_bytes(zipped({**kept, "cuda_clinic/course/solutions/x": b"secret"}))
    files = carried(package("colab", tmp_path / "lesson.ipynb", "--install-from", tmp_path / "any.whl"))
    wheel = zipfile.ZipFile(files.open("cuda_clinic-7-py3-none-any.whl"))
    assert {name for name in wheel.namelist() if f"/notebooks/{LESSON}/" not in name} == {
        *kept,
        "cuda_clinic-7.dist-info/RECORD",
    }


def test_bad_requests_are_refused_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "other.whl").write_bytes(zipped({"other-1.dist-info/METADATA": b""}))
    (tmp_path / "mine.ipynb").write_text("my answers")
    for output, options, cause in [
        (tmp_path / "new.ipynb", ["--install-from", "cuda-clinic"], "cannot be read as a wheel"),
        (tmp_path / "new.ipynb", ["--install-from", tmp_path / "other.whl"], "not a wheel of CUDA Clinic"),
        (tmp_path / "new.ipynb", ["--install-from", "file:///home/ada/a.whl"], "begins with https://"),
        (tmp_path / "new.ipynb", ["--install-from", "git+https://token@example.org/a.git"], "login or a token"),
        (tmp_path / "new", [], "is no folder, and does not end in .ipynb"),
        (tmp_path / "mine.ipynb", [], "already exists"),
        (ROOT / "notebooks" / LESSON / "colab.ipynb", ["--force"], "among the course's lessons"),
    ]:
        with pytest.raises(ClinicError, match=cause):
            package("colab", output, *options)
    with pytest.raises(ClinicError, match=r"does not end in \.zip"):
        package("gradescope", tmp_path / "mine.ipynb", "--force")
    assert (tmp_path / "mine.ipynb").read_text() == "my answers"
    assert not (tmp_path / "new.ipynb").exists()


def test_links_to_files_are_replaced():
    text = "![a plot](p.png), [`a.cu`](cpp/a.cu) and [the web](https://example.org)"
    assert without_links_to_files(text, "L", {"p.png": b"abc", "cpp/a.cu": b""}.get) == (
        "![a plot](data:image/png;base64,YWJj), `a.cu` (in the Files pane, under `L/cpp`) "
        "and [the web](https://example.org)"
    )


@pytest.mark.parametrize("answer", ["", "It copied an address."])
def test_prose_whose_links_were_replaced_is_no_part_of_a_written_answer(notebook, tmp_path, answer):
    path = ROOT / "notebooks" / LESSON / f"{LESSON}.ipynb"
    handout = Handout(path, json.loads(path.read_text()), tuple(path.parent.rglob("*.cu")))
    download = json.dumps(answered(notebook, {"explain-overwrite": answer} if answer else {}))
    assert "in the Files pane" in download
    (tmp_path / "download.ipynb").write_text(download)
    assert find_written(read_notebook(tmp_path / "download.ipynb"), handout) == {"explain-overwrite": answer}


@pytest.mark.parametrize(
    ("installed", "cuda"),
    [
        ({}, "nvidia-cuda-nvrtc==13.0.* nvidia-cuda-runtime==13.0.* nvidia-cuda-cccl==13.0.* cuda-bindings==13.*"),
        (CUDA_12, "nvidia-cuda-cccl-cu12==12.8.*"),
        (
            {"cuda-bindings": "13.0.3", "nvidia-cuda-nvrtc": "13.1.1", "nvidia-cuda-nvrtc-cu12": "12.9.86"},
            "nvidia-cuda-runtime==13.1.* nvidia-cuda-cccl==13.1.*",
        ),
    ],
)
def test_only_what_is_missing_is_installed_and_cuda_follows_colabs(monkeypatch, installed, cuda):
    needs = ["cuda-toolkit[nvrtc]>=12", "msgspec>=1", "nbgrader>=0.9", "NumPy>=2", "pytest; extra == 'dev'"]
    monkeypatch.setattr(colab_setup.importlib.metadata, "requires", lambda name: needs)
    assert colab_setup._missing({"numpy": "2.1.3", **installed}) == ["msgspec>=1", *cuda.split()]


def colabs_python(tmp_path, more):
    newer = subprocess.run([*UV[:-1], "python", "find", "--no-project", "3.13"], capture_output=True, text=True).stdout
    python = tmp_path / "venv/bin/python"
    call(*UV, "venv", "--seed", "--python", newer.strip() or sys.executable, "venv", cwd=tmp_path)
    pins = ["--requirement", Path(__file__).with_name("colab-pins.txt"), *map("==".join, more.items())]
    call(*UV, "pip", "install", "--python", python, *pins, cwd=tmp_path)
    return python


def run_all(python, cells, folder):
    """Each code cell's outputs, from one kernel that believes a person is watching, and has no nvcc to begin with."""
    spec = folder / "kernels/colab"
    spec.mkdir(parents=True)
    no_nvcc = [word for path in compiler._candidates() for word in ("--ro-bind", "/dev/null", str(path))]
    argv = [shutil.which("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", *no_nvcc]
    argv += [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (spec / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "", "language": "python"}))
    manager = KernelManager(kernel_name="colab", kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(spec.parent)]))
    variables = clean_variables()
    manager.start_kernel(cwd=str(folder), env=variables | {"PATH": f"{python.parent}:{variables['PATH']}"})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(180)
        for code in cells:
            messages = []
            reply = client.execute_interactive(code, allow_stdin=True, output_hook=messages.append, timeout=900)
            assert reply["content"]["status"] == "ok", code[:200] + "\n".join(reply["content"]["traceback"])[-3000:]
            yield json.dumps([each["content"] for each in messages if each["msg_type"] != "execute_input"])
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.install
@pytest.mark.sandbox
@pytest.mark.parametrize(
    "more", [pytest.param({}, id="cpu"), pytest.param(CUDA_12, id="cuda12", marks=pytest.mark.slow)]
)
def test_a_lesson_is_taken_with_colabs_packages_and_then_graded(notebook, tmp_path, more):
    python = colabs_python(tmp_path, more)

    def freeze():
        return set(call(*UV[:-1], "pip", "freeze", "--python", python, cwd=tmp_path).splitlines())

    before = freeze()
    content = answered(notebook, solutions())
    first, *cells = (cell["source"] for cell in content["cells"] if cell["cell_type"] == "code")
    exercise = next(iter(solutions()))
    asked = [first, f"starter('{exercise}')", f"hints('{exercise}', 1)"]  # the first cell may be run twice
    cells = [first, *cells, *asked]
    shown = dict(zip(cells, run_all(python, cells, tmp_path), strict=True))
    assert "ipython==7.34.0" in before
    assert before < freeze()
    assert not [line for line in freeze() if re.match(r"nbgrader|jupyterlab=|sqlalchemy", line)]
    assert not [output for output in shown.values() if "Traceback" in output]
    assert not [output for output in shown.values() if "programs need" in output]
    assert (tmp_path / "venv/nvcc").is_dir() == any("--cpp" in code for code in cells[1:-3])
    assert "host-pointer" in "".join(shown.values())
    assert "data:image/svg" in "".join(shown.values())
    assert "application/vnd.jupyter.widget-view+json" in shown[f'hints("{exercise}")']
    assert f"%%exercise {exercise}" in shown[asked[1]]

    for number, cell in enumerate(content["cells"]):  # as Colab saves it
        cell["metadata"] = {"id": f"cell{number}"}
        del cell["id"]
    clinic = [sys.executable, ROOT / "clinic"]
    variables = {"CLINIC_PYTHON": sys.executable}
    call(*clinic, "init", "course", cwd=tmp_path, **variables)
    (submitted := tmp_path / "course/submitted/ada" / LESSON).mkdir(parents=True)
    (submitted / "Copy of lesson.ipynb").write_text(json.dumps(content | {"nbformat_minor": 0}))
    graded = json.loads(
        call(*clinic, "grade", LESSON, "--on", "emulator", "--json", cwd=tmp_path / "course", **variables)
    )
    assert [(row["points"], row["flags"]) for row in graded["students"]] == [(graded["max_points"], [])]


@pytest.mark.install
@pytest.mark.sandbox
@pytest.mark.slow
def test_a_cpp_lesson_brings_nvcc(tmp_path):
    course = cpp_lesson.make_course(tmp_path / "course")
    notebook = package("colab", tmp_path / "lesson.ipynb", lesson=cpp_lesson.NAME, course=course)
    cells = [cell["source"] for cell in answered(notebook, {"twice": cpp_lesson.SOLUTION})["cells"]]
    *_, checked = run_all(colabs_python(tmp_path, {}), cells, tmp_path)
    assert "2 of 2" in checked
    assert (tmp_path / "venv/nvcc").is_dir()
