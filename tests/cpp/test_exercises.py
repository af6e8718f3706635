"""An exercise in C++ is judged by the same rules as one in CuPy."""

import pytest

from cuda_clinic.exercises import judge
from cuda_clinic.runner import Runner, Sandbox
from tests.exercises.support import make_lesson

pytestmark = pytest.mark.nvcc

LESSON = """
import numpy as np
from cuda_clinic.exercises import Exercise, Lesson


def inputs(rng):
    for n in (5, 64, 100):
        yield {"x": rng.uniform(1, 9, n).astype(np.float32), "factor": rng.uniform(2, 3)}


def call(answer, x, factor):
    y = np.full_like(x, np.nan)
    assert answer(x, y, len(x), factor) == len(x), "It must return the length."
    return y


scale = Exercise(
    id="scale", title="Scale", function="scale", points=2, inputs=inputs, reference=lambda x, factor: x * factor,
    hints=(), explanation="", forbid=("leak",), harness=call,
    cpp="int scale(const float* x, float* y, int n, float factor)",
)
LESSON = Lesson(title="Tiny", summary="", minutes=1, exercises=(scale,), host_only_copies=True)
"""

ANSWER = """\
%%exercise scale --cpp
#define T 32
__global__ void multiply(float* x, int n, float factor) {
    int i = blockIdx.x * T + threadIdx.x;
    if (i < n) x[i] *= factor;
}
int scale(const float* x, float* y, int n, float factor) {
    float* d_x;
    cudaMalloc(&d_x, n * sizeof(float));
    cudaMemcpy(d_x, x, n * sizeof(float), cudaMemcpyHostToDevice);
    multiply<<<(n + T - 1) / T, T>>>(d_x, n, factor);
    cudaMemcpy(y, d_x, n * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(d_x);
    return n;
}
int main() { return *(volatile int*)0; }
"""
ON_THE_HOST = "for (int i = 0; i < n; i++) y[i] *= factor;"
CASES = {
    "right": ((), "passed", None),
    "other types": (
        ("int scale(const float* x, float* y, int n", "static long scale(float* x, float* y, size_t n"),
        "passed",
        None,
    ),
    "no guard": (("if (i < n) ", ""), "failed", "out-of-bounds"),
    "long copy": (
        ("cudaMemcpy(y, d_x, n * sizeof(float)", "cudaMemcpy(y + 1, d_x, n * sizeof(float)"),
        "failed",
        "out-of-bounds",
    ),
    "reads past an argument": (("return n;", "return n + 0 * *(volatile float*)(x + n);"), "failed", "out-of-bounds"),
    "writes past an argument": (("return n;", "y[n] = 0; return n;"), "failed", "out-of-bounds"),
    "leak": (("cudaFree(d_x);", ""), "failed", "leak"),
    "host's work": (
        ("x[i] *= factor", "x[i] += 0 * factor", "cudaFree(d_x);", f"cudaFree(d_x); {ON_THE_HOST}"),
        "failed",
        "not-from-kernel",
    ),
    "crash": (("return n;", "return *d_x;"), "failed", "device-pointer-on-host"),
    "exit": (("return n;", "exit(0);"), "failed", "crash"),
    "renamed": (("int scale(", "int scaled("), "failed", "no-function"),
    "fewer parameters": (
        ("float* y, int n, float factor) {", "float* y, int n) { float factor = 2;"),
        "failed",
        "no-function",
    ),
    "no semicolon": (("return n;", "return n"), "failed", "compile-error"),
    "unsupported": (("return n;", "cudaGraph_t g; cudaGraphCreate(&g, 0); return n;"), "unchecked", None),
}


def verdict_for(runner, folder, name, on):
    source, edits = ANSWER, CASES[name][0]
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    lesson = make_lesson(folder, LESSON)
    verdict = judge(runner, lesson, lesson.exercises[0], source, on, seed=1)
    assert (verdict.status, next(iter(verdict.reasons), None)) == CASES[name][1:], verdict.message
    return verdict


@pytest.mark.parametrize("name", CASES)
def test_on_the_emulator(runner, tmp_path, name):
    verdict_for(runner, tmp_path, name, "emulator")


def test_a_reset_is_no_way_to_free(runner, tmp_path):
    lesson = make_lesson(tmp_path, LESSON)
    source = ANSWER.replace("cudaFree(d_x);", "cudaDeviceReset();")
    verdict = judge(runner, lesson, lesson.exercises[0], source, "emulator", seed=1)
    assert verdict.reasons == ("leak",)
    assert "`cudaDeviceReset` does not count" in verdict.findings[0].message


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(runner, tmp_path, name):
    assert verdict_for(runner, tmp_path, name, "gpu").backend == "gpu"


@pytest.mark.sandbox
@pytest.mark.parametrize("on", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_in_the_sandbox_the_compiler_cannot_read_the_lesson(tmp_path, on):
    with Runner(sandbox=Sandbox.find(hide=[tmp_path])) as runner:
        verdict_for(runner, tmp_path, "right", on)
        secret = tmp_path / "source/90-tiny/exercises.py"
        (finding,) = runner.run(f'%%cuda --cpp\n#include "{secret}"', "emulator").findings
    assert "No such file" in finding.message
