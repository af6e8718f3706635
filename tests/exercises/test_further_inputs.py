"""Answers that are right on an exercise's usual inputs, and wrong on a second call or at a size that they name."""

from dataclasses import replace

import numpy as np
import pytest

from cuda_clinic.exercises import judge
from cuda_clinic.exercises.sizes import suspect_sizes
from cuda_clinic.trace import Launch, Step, Trace
from tests.exercises.support import ANSWER, edited, make_lesson

BLOCKS = "(n + 31) // 32"
TRACES = [Trace(steps=(Step("launch", 1, launch=Launch("k", (4, 1, 1), (256, 1, 1))),))]


@pytest.fixture(scope="module")
def verdict_on(runner, tmp_path_factory):
    lesson = make_lesson(tmp_path_factory.mktemp("course"))

    def large(rng, n):
        yield {"x": rng.uniform(1, 9, n).astype(np.float32)}

    exercise = replace(lesson.exercise("triple"), large_inputs=large)
    return lambda source, **more: judge(runner, lesson, replace(exercise, **more), source, "emulator", seed=7)


@pytest.mark.parametrize("forget", ["", "kept.clear(); "], ids=["every size", "the last size"])
def test_an_input_that_is_kept_until_its_size_changes_fails(verdict_on, forget):
    keep = f"    if n not in kept: {forget}kept[n] = cp.asarray(x)\n    y = cp.empty"
    verdict = verdict_on(edited("cp.asarray(x)", "kept[n]", "    y = cp.empty", keep) + "kept = {}\n")
    assert (verdict.status, verdict.reasons) == ("failed", ("values",))
    assert verdict.message.startswith("Called again, on other values of the same sizes: ")


def test_an_input_that_is_kept_for_as_long_as_the_array_is_the_same_fails(verdict_on):
    source = edited("cp.asarray(x)", "kept.setdefault(id(x), (x, cp.asarray(x)))[1]") + "kept = {}\n"
    assert verdict_on(source).message.startswith("Called again, on other values of the same sizes: ")


def test_a_buffer_that_is_kept_and_refilled_passes(verdict_on):
    keep = "    kept.setdefault(n, cp.empty(n, 'f')).set(x)\n    y = cp.empty"
    assert verdict_on(edited("cp.asarray(x)", "kept[n]", "    y = cp.empty", keep) + "kept = {}\n").status == "passed"


@pytest.mark.parametrize(
    ("edits", "size", "reason"),
    [
        ((BLOCKS, f"min({BLOCKS}, 100)", "cp.empty", "cp.zeros"), "65,538", "values"),
        (("cp.empty(n,", "cp.empty(1 << 17,", "y.get()", "y[:n].get()"), "131,074", "out-of-bounds"),
        (("int i =", "unsigned short i ="), "2,097,154", "uninitialized-read"),
    ],
    ids=["capped grid", "fixed buffer", "narrow index"],
)
def test_a_limit_in_the_text_is_tried(verdict_on, edits, size, reason):
    verdict = verdict_on(edited(*edits))
    assert verdict.status == "failed"
    assert reason in verdict.reasons
    assert verdict.message.startswith(f"With `x` of {size} elements: ")


def test_the_message_gives_the_size_of_the_input_that_failed(verdict_on):
    def clipped(rng, n):
        return [{"x": np.ones(size, np.float32)} for size in (9, min(n, 3201))]

    verdict = verdict_on(edited(BLOCKS, f"min({BLOCKS}, 100)", "cp.empty", "cp.zeros"), large_inputs=clipped)
    assert verdict.message.startswith("With `x` of 3,201 elements: 1 of the 3,201 values")


@pytest.mark.parametrize("error", ["MemoryError()", "cp.cuda.memory.OutOfMemoryError(8, 8)"])
def test_running_out_of_memory_at_a_suspect_size_costs_nothing(verdict_on, error):
    assert (
        verdict_on(edited("    y = cp.empty", f"    if n // 5000: raise {error}\n    y = cp.empty")).status == "passed"
    )


@pytest.mark.parametrize(
    ("kernel", "dtype", "sizes"),
    [
        ("unsigned short totals[4];", "i4", [2**21 + 2, 65538]),
        ("float* sums;", "i4", [2**21 + 2, 65538]),
        ("unsigned char counts[16];", "u1", [2**21 + 2, 65538]),
        ("const short* samples;", "i2", [65538]),
        ("float* sums;", "f4", [65538]),
    ],
)
def test_a_type_that_is_narrower_than_the_data_suggests_a_long_sum(kernel, dtype, sizes):
    assert suspect_sizes(f"source = {kernel!r}", "python", TRACES, {np.dtype(dtype)}) == sizes


def test_a_capped_grid_with_a_loop_passes(verdict_on):
    source = edited(BLOCKS, f"min({BLOCKS}, 100)", "if (i < n)", "for (; i < n; i += gridDim.x * 32)")
    assert verdict_on(source).status == "passed"


def test_a_block_that_grows_with_the_input_meets_a_size_that_outgrows_it(verdict_on):
    square = edited(
        f"({BLOCKS},), (32,)", "(side,), (side,)", "    y = cp.empty", "    side = int(n**0.5) + 1\n    y = cp.empty"
    )
    verdict = verdict_on(square)
    assert verdict.reasons[0] == "launch-config"
    assert verdict.message.startswith("With `x` of 2,097,154 elements: ")


def test_shared_memory_that_grows_with_the_input_is_outgrown(verdict_on):
    verdict = verdict_on(edited("np.int32(n)))", "np.int32(n)), shared_mem=x.nbytes)"))
    assert (verdict.status, verdict.reasons[0]) == ("failed", "launch-config")


def test_a_limit_of_cuda_itself_is_not_held_against_an_answer(verdict_on):
    along_y = edited(f"({BLOCKS},), (32,)", "(1, n), (1,)", "blockIdx.x * blockDim.x + threadIdx.x", "blockIdx.y")
    assert verdict_on(along_y + "LARGEST = 70_000\n").status == "passed"


@pytest.mark.parametrize(
    ("host", "largest"),
    [
        ("blocks = min(blocks, 1024)", 1024 * 256),
        ("blocks = 2**10 if blocks > 2**10 else blocks", 1024 * 256),
        ("if blocks > 0x400: blocks = 0x400", 1024 * 256),
        ("blocks = min(blocks, 4 * attributes['MultiProcessorCount'])", 4 * 132 * 256),
        ("MOST, SPARE = 2048, 9\nblocks = min(blocks, MOST)", 2048 * 256),
        ("room = 64 * 1_024", 65536),
        ("index = np.arange(n, dtype=np.int16)", 2**21),
    ],
)
def test_the_limits_that_a_host_suggests(host, largest):
    assert suspect_sizes(host, "python", TRACES)[0] == largest + 2


def test_a_cap_in_cpp_is_looked_for_outside_the_kernels():
    kernel = "__global__ void k(int* y) {\n    y[0] = min(y[0], 900);\n}\n"
    assert suspect_sizes(kernel, "cpp", TRACES) == [65538]
    assert suspect_sizes(kernel + "int f(int b) { return b > 64 ? 64 : b; }", "cpp", TRACES) == [65538, 64 * 256 + 2]


def test_an_ordinary_answer_meets_one_large_size():
    extras = "# up to 100000\nx = 1e9 + 2000.5\nif __name__ == '__main__':\n    triple(np.ones(min(5000, 9)))\n"
    assert suspect_sizes(ANSWER + extras, "python", TRACES) == [65538]
