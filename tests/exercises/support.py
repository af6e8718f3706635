"""A tiny lesson, and answers to it."""

from cuda_clinic.exercises import load_lesson

LESSON = """
import dataclasses
import numpy as np
from cuda_clinic.exercises import Exercise, Lesson, Rule

OFFSET = 1


def vectors(rng):
    for n in (5, 64, 100):
        yield {"x": rng.uniform(1, 9, n).astype(np.float32)}


def secret_reference(x):
    return x * 3


def by_address(answer, x):
    import cupy as cp

    on_device = cp.asarray(x)
    assert answer(on_device.data.ptr, len(x)) == OFFSET, "It must return one."
    return on_device


triple = Exercise(
    id="triple", title="Triple", function="triple", points=2, inputs=vectors, reference=secret_reference,
    hints=(), explanation="", forbid=("leak",),
    rules=(Rule("once", "Launch once.", lambda trace, inputs: len(trace.launches) <= 1),),
)
in_place = dataclasses.replace(triple, id="in-place", function="in_place", harness=by_address)
LESSON = Lesson(title="Tiny", summary="", minutes=1, exercises=(triple, in_place))
"""

ANSWER = """\
%%exercise triple
import cupy as cp
import numpy as np
kernel = cp.RawKernel(r'''
extern "C" __global__ void triple(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * 3;
}''', "triple")
def triple(x):
    n = len(x)
    y = cp.empty(n, cp.float32)
    kernel(((n + 31) // 32,), (32,), (cp.asarray(x), y, np.int32(n)))
    return y.get()
"""


def edited(*pairs):
    source = ANSWER
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def make_lesson(root, code=LESSON):
    folder = root / "source" / "90-tiny"
    folder.mkdir(parents=True)
    (folder / "exercises.py").write_text(code)
    return load_lesson(folder)
