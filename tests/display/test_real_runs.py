"""Pictures of what the emulator really records."""

from cuda_clinic.display import pointer_map, run_pictures
from cuda_clinic.display.pictures.assignments import with_assignments

FILL = """import cupy as cp, numpy as np
fill = cp.RawKernel('extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 1; }', "fill")
"""


def picture_of(runner, source):
    (picture,) = run_pictures(runner.run(source, "emulator"))
    return picture


def test_a_host_pointer_is_an_arrow_to_the_host(runner):
    picture = picture_of(runner, FILL + "image = np.zeros(9, np.int32)\nfill((1,), (9,), (image.ctypes.data,))")
    assert "out → image on the host  ✗ host address" in picture.text
    assert picture.quote.place == "line 4"


def test_a_missing_guard_is_a_map_with_an_overrun(runner):
    picture = picture_of(runner, FILL + "data = cp.zeros(100, cp.int32)\nfill((1,), (128,), (data,))")
    assert picture.text.split("\n")[1:] == ["# 100 written once: 0 to 99", "X 28 past the end: 100 to 127"]
    assert picture.note == "`data[100]`, past the end, was written by thread 100 of block 0."


def test_a_short_launch_is_a_map_with_a_gap(runner):
    picture = picture_of(runner, FILL + "data = cp.empty(100, cp.int32)\nfill((1,), (64,), (data,))\ndata.get()")
    assert ". 36 never written: 64 to 99" in picture.text


OVERWRITE = (
    FILL
    + """from cupy.cuda import runtime
def clear(image, never):
    d_image = runtime.malloc(36)
    if never:
        d_image = 0
    d_image = image.ctypes.data
    fill((1,), (9,), (np.uint64(d_image),))
clear(np.zeros(9, np.int32), False)
"""
)


def test_the_assignment_that_loses_an_allocation_is_a_step(runner):
    run = runner.run(OVERWRITE, "emulator")
    assert run.findings[0].headline == "the kernel tried to write host memory"
    trace = with_assignments(run.trace, run.source)
    assert [step.line for step in trace.steps] == [5, 8, 9]
    assert pointer_map(trace, 1, run.source).title == "Pointer map, step 2 of 3: assign to the variable `d_image`"
    assert "step 3 of 3: launch" in run_pictures(run)[0].title
    not_reached = OVERWRITE.replace("    d_image = image.ctypes.data", "    pass")
    assert with_assignments(run.trace, not_reached) == run.trace
