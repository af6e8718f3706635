"""Libraries other than CuPy: those that are missing or unsupported, and Matplotlib."""

import io

import pytest
from PIL import Image

from cuda_clinic.display import run_html, run_text
from cuda_clinic.findings import Finding, Run
from cuda_clinic.runner import Runner

# Whatever this machine has installed, a program that starts so finds none of these.
WITHOUT = "import sys; sys.modules.update(dict.fromkeys(['numba', 'pycuda', 'matplotlib', 'cuda.core']))\n"


@pytest.mark.parametrize(
    ("line", "missing", "needs_gpu"),
    [
        ("from numba import cuda", "numba", True),
        ("import pycuda", "pycuda", True),
        ("from cuda.core import Device", "cuda.core", True),
        ("import matplotlib", "matplotlib", False),
        ("import course_helpers", "course_helpers", False),
    ],
)
def test_a_missing_library_is_no_fault(runner, line, missing, needs_gpu):
    run = runner.run(WITHOUT + line, "emulator")
    (finding,) = run.findings
    assert (finding.kind, finding.line, finding.headline) == ("unsupported", 2, f"`{missing}` is not installed here")
    assert ("need a GPU" in finding.message, run.faulty) == (needs_gpu, False)


def test_a_missing_library_is_no_fault_on_a_gpu_either():
    findings = (Finding("unsupported", "error", 1, "`numba` is not installed here"),)
    assert not Run("gpu", error="ModuleNotFoundError: No module named 'numba'", findings=findings).faulty
    assert Run("gpu", error="ValueError: wrong", findings=findings).faulty


@pytest.mark.parametrize("line", ["import nunpy", "import cuppy", "import numpy.nothing", "from numpy import nothing"])
def test_a_wrong_name_is_the_programs_fault(runner, line):
    run = runner.run(line, "emulator")
    assert (run.faulty, run.findings) == (True, ())


def test_an_installed_library_that_needs_a_gpu_is_unsupported(tmp_path):
    (tmp_path / "pycuda.py").write_text("def init(): raise RuntimeError('cuInit failed')")
    with Runner(folder=tmp_path) as runner:
        run = runner.run("import pycuda\npycuda.init()", "emulator")
        misspelt = runner.run("import pycuda\npycdua.init()", "emulator")
    assert [(each.line, each.headline) for each in run.findings] == [
        (2, "the emulator cannot run GPU code through PyCUDA")
    ]
    assert (run.faulty, misspelt.faulty) == (False, True)


def test_what_is_unsupported_is_said_once(runner):
    run = runner.run("import cupy\ncupy.cuda.texture.TextureObject", "emulator")
    assert [form(run).count("the emulator does not have") for form in (run_text, run_html)] == [1, 1]


def test_a_cell_shows_its_figures(runner):
    program = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nplt.figure(figsize=(2, 5)); plt.plot([3])"
    run = runner.run(program, "emulator")
    shown, left_open = (Image.open(io.BytesIO(png)) for png in run.figures)
    assert (run.error, run.stderr, shown.width > shown.height, left_open.width < left_open.height) == (
        None,
        "",
        True,
        True,
    )
    assert run_html(run).count('<img src="data:image/png;base64,iVBOR') == 2
