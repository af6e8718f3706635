"""The lowest version of everything that pyproject.toml allows, which makes it a CUDA 12 install too."""

import json
import re
import sys

import pytest

from cuda_clinic.hosts.cpp.compiler import find_nvcc
from tests.install.support import LESSON, ROOT, UV, call, clean_variables

pytestmark = pytest.mark.install

# Two gigabytes that only CuPy's own routines load, and only on a GPU.
MATHS_LIBRARIES = re.compile(r"nvidia-(cublas|cufft|curand|cusolver|cusparse|nvjitlink).*\n")
WHAT_LOADS = """
import json, cupy
from cuda.pathfinder import find_nvidia_header_directory
from cupy_backends.cuda.libs import nvrtc
from cuda_clinic.emulator.compile import include_folders, nvrtc_version
print(json.dumps({
    "versions": [nvrtc.getVersion()[0], nvrtc_version()[0]],
    "libraries": sorted({line.split("/")[-1].strip() for line in open("/proc/self/maps") if "libnvrtc.so" in line}),
    "headers": [find_nvidia_header_directory("cudart"), *map(str, include_folders()[:2])],
    "oldest": min(nvrtc.getSupportedArchs()),
}))
"""


def resolved(*options):
    return call(*UV, "pip", "compile", "pyproject.toml", "--no-annotate", "--no-header", *options, cwd=ROOT)


@pytest.mark.parametrize(
    ("extras", "major"), [((), 13), (("--extra", "cuda12"), 12), (("--extra", "cuda13", "--extra", "cpp"), 13)]
)
def test_each_extra_brings_one_version_of_cuda(extras, major):
    found = re.findall(r"^(?:cuda-bindings|nvidia-cuda-(?:nvrtc|runtime|cccl)\S*)==(\d+)", resolved(*extras), re.M)
    assert found == [str(major)] * 4


@pytest.mark.nvcc
@pytest.mark.parametrize("depth", ["--lean", pytest.param("--whole", marks=pytest.mark.slow)])
def test_the_course_holds_with_cuda_12_and_the_lowest_versions(tmp_path, depth):
    pins = resolved("--extra", "cuda12", "--resolution", "lowest-direct")
    (tmp_path / "pins.txt").write_text(MATHS_LIBRARIES.sub("", pins))
    python, clinic = tmp_path / "venv/bin/python", tmp_path / "venv/bin/clinic"
    call(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    call(*UV, "pip", "install", "--python", python, "--no-deps", "--requirement", "pins.txt", ROOT, cwd=tmp_path)

    loaded = json.loads(call(python, "-c", WHAT_LOADS, cwd=tmp_path))
    assert (loaded["versions"], loaded["libraries"]) == ([12, 12], ["libnvrtc.so.12"])
    assert [folder.split("/")[-2] for folder in loaded["headers"]] == ["cuda_runtime", "cuda_runtime", "cuda_cccl"]
    assert loaded["oldest"] <= 60, "a Pascal card must be a target"

    assert "doctor" in call(clinic, "--help", cwd=tmp_path)
    assert "--install-from" in call(clinic, "package", "--help", cwd=tmp_path)
    call(clinic, "check", ROOT / "solutions" / LESSON / f"{LESSON}.ipynb", cwd=tmp_path)
    path = f"{clean_variables()['PATH']}:{find_nvcc().path.parent}"  # for C++; CUDA 12's wheels have no nvcc
    script = ROOT / "tests/install/verify_as_a_t4.py"
    *mistakes, count = call(python, script, depth, cwd=tmp_path, PATH=path).splitlines()
    assert mistakes == []
    assert int(count.split()[0]) > 300
