"""Answers with the right values, in which the kernels do all, some or none of the work."""
# ruff: noqa: E501 (one answer a line)

from dataclasses import replace

import numpy as np
import pytest

from cuda_clinic.exercises import bundled, draw_cases, judge, load_lessons
from cuda_clinic.exercises.proof.twins import draw_twins, redraw
from cuda_clinic.runner import Invocation, Job

# `run` launches one thread for each element of a new array `y`, and returns that. Its other arguments are a, b, ...
PRELUDE = '''
import cupy as cp
import numpy as np
C = {"f": "float", "d": "double", "i": "int", "l": "long long", "B": "unsigned char", "h": "short",
     "H": "unsigned short", "I": "unsigned", "?": "bool"}
def run(body, shape, dtype, *values, y=None, head=""):
    y = cp.zeros(shape, dtype) if y is None else y
    values = [cp.ascontiguousarray(cp.asarray(v)) if np.ndim(v) else v for v in values]
    types = [C.get(v.dtype.char, "Record") + "*" * bool(v.ndim) for v in values]
    parameters = "".join(f", {kind} {name}" for kind, name in zip(types, "abcde"))
    source = f"""{head} extern "C" __global__ void k({C[y.dtype.char]}* y, int n{parameters}) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) {{ {body}; }} }}"""
    n = int(np.prod(shape))
    cp.RawKernel(source, "k")(((n + 63) // 64,), (64,), (y, np.int32(n), *values))
    return y
def copy(x, dtype=None):
    return run("y[i] = a[i]", x.shape, dtype or x.dtype, x)
def fahrenheit(x):
    return run("y[i] = a[i] * 1.8f + 32", x.shape, "f", x)
def flipped(x):
    return run("y[i] = a[i / b * b + b - 1 - i % b]", x.shape, x.dtype, x, np.int32(x.shape[1]))
def neighbours(x):
    padded = np.pad(x, 1, constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).max(axis=(2, 3))
PEAKS = """int u = i % c, v = i / c; bool peak = a[i] > b;
    for (int p = max(v - 1, 0); p <= min(v + 1, n / c - 1); p++)
        for (int q = max(u - 1, 0); q <= min(u + 1, c - 1); q++) peak &= a[p * c + q] <= a[i];
    y[i] = peak"""
MEANS = "for (int k = 0; k < b; k++) y[i] += a[i * b + k]; y[i] /= b"
'''
SEED = 3
HEADS = {
    "first-index": "squares(x)",
    "first-cover": "to_fahrenheit(x)",
    "first-mirror": "mirrored(x)",
    "overwrite-copy": "negative(x)",
    "overwrite-parameter": "lighten(x, z)",
    "planes-lines": "words_per_line(text)",
    "arguments-dtype": "paint(labels, shades)",
    "arguments-channel": "balance(x, channel, gain)",
    "layout-width": "line_totals(prices, counts)",
    "layout-file": "depths(log)",
    "bounds-guard": "changes(x)",
    "bounds-overflow": "resample(x, m)",
    "races-histogram": "histogram(x)",
    "races-diffusion": "diffuse(x, steps)",
    "night-sky": "remove_sky(x)",
    "night-peaks": "find_peaks(x, limit)",
}
STEP = "run('y[i] = (a[max(i - 1, 0)] + a[i] + a[min(i + 1, n - 1)]) / 3', x.shape, 'f', x)"
SUBTRACT = "return run('y[i] = a[i] - b[i / c]', x.shape, 'f', x, means, np.int32(x.shape[1]))"
PARTIAL_COUNTS = "run('atomicAdd(y + i % 4 * 16 + a[i] / 16, 1)', x.size, 'i', x, y=cp.zeros((4, 16), 'i'))"
ECHO = "np.dtype([('beam', 'u1'), ('delay', 'f4'), ('speed', 'u2')])"

ONLY_COPIES = {
    "numpy afterwards": ("first-index", "return copy(x).get() ** 2"),
    "the library afterwards": ("first-index", "return cp.square(copy(x))"),
    "numpy first, narrowed": ("first-index", "return copy(x.astype('l') ** 2, 'i')"),
    "the library first, widened": ("first-cover", "return copy(cp.asarray(x) * np.float32(1.8) + 32, 'd')"),
    "both sides": ("first-cover", "return copy(x * np.float32(1.8)).get() + 32"),
    "two copies": ("first-index", "return copy(copy(x).get() ** 2, 'l')"),
    "flipped afterwards": ("first-mirror", "return copy(x).get()[:, ::-1]"),
    "flipped first, widened": ("first-mirror", "return copy(x[:, ::-1], 'i')"),
    "flipped by the library": ("first-mirror", "return cp.flip(copy(x), 1)"),
    "counted afterwards": ("races-histogram", "return np.bincount(copy(x).get() // 16, minlength=16)"),
    "gathered first": ("arguments-dtype", "return copy(shades[labels].astype('d'), 'f')"),
    "chosen afterwards": ("overwrite-parameter", "return np.maximum(copy(x).get(), copy(z).get())"),
}
SHARED = {
    "finished by numpy": ("first-cover", "return run('y[i] = a[i] * 1.8f', x.shape, 'f', x).get() + 32", "no kernel wrote"),
    "finished by the library": ("first-cover", "y = run('y[i] = a[i] * 1.8f', x.shape, 'f', x); y += 32; return y", "no kernel wrote"),
    "begun by numpy": ("first-cover", "return run('y[i] = a[i] + 32', x.shape, 'f', x * np.float32(1.8))", "depends on"),
    "disguised copy": ("first-index", "return run('y[i] = a[i] - 1', x.shape, 'i', x * x + 1)", "depends on"),
    "disguised copy of bytes": ("overwrite-copy", "return run('y[i] = a[i] ^ 1', x.shape, 'B', ~x ^ 1)", "depends on"),
    "begun in the output": ("first-cover", "return run('y[i] += 32', x.shape, 'f', y=cp.asarray(x) * np.float32(1.8))", "depends on"),
    "between two kernels": ("first-cover", "return run('y[i] = a[i] + 32', x.shape, 'f', copy(x) * np.float32(1.8))", "depends on"),
    "means from numpy": ("night-sky", f"means = x.mean(axis=1); {SUBTRACT}", "depends on"),
    "means from the library": ("night-sky", f"means = cp.asarray(x).mean(axis=1); {SUBTRACT}", "depends on"),
    "means as arguments": ("night-sky", "return cp.stack([run('y[i] = a[i] - b', r.shape, 'f', r, r.mean()) for r in x])", "depends on `b`"),
    "means in the source": ("night-sky", "head = '__device__ float mean(int r) { return %s 0; }' % ''.join(f'r == {r} ? {m:.9e}f : ' for r, m in enumerate(x.mean(axis=1)))\n    return run('y[i] = a[i] - mean(i / b)', x.shape, 'f', x, np.int32(x.shape[1]), head=head)", "Which kernels"),
    "means in constant memory": ("night-sky", "m = cp.RawModule(code='__constant__ float means[4096]; extern \"C\" __global__ void k(float* y, int w) { for (int i = 0; i < w; i++) y[blockIdx.x * w + i] -= means[blockIdx.x]; }')\n    cp.ndarray(len(x), 'f', m.get_global('means')).set(x.mean(axis=1)); y = cp.asarray(x); m.get_function('k')((len(x),), (1,), (y, np.int32(x.shape[1]))); return y", "depends on"),
    "subtracted by numpy": ("night-sky", "return x - run(MEANS, len(x), 'f', x, np.int32(x.shape[1])).get()[:, None]", "no kernel wrote"),
    "bins from numpy": ("races-histogram", "return run('atomicAdd(y + a[i], 1)', x.size, 'i', x // 16, y=cp.zeros(16, 'i'))", "depends on"),
    "bins counted by numpy": ("races-histogram", "return np.bincount(run('y[i] = a[i] / 16', x.size, 'i', x).get(), minlength=16)", "no kernel wrote"),
    "partial counts": ("races-histogram", f"return {PARTIAL_COUNTS}.get().sum(axis=0)", "no kernel wrote"),
    "a table of results": ("overwrite-copy", "return run('y[i] = b[a[i]]', x.shape, 'B', x, 255 - np.arange(256, dtype='B'))", "looked up"),
    "a table as long as needed": ("first-index", "return run('y[i] = b[abs(a[i])]', x.shape, 'i', x, np.arange(abs(x).max() + 1, dtype='i') ** 2)", "looked up"),
    "a table of indices": ("bounds-overflow", "return run('y[i] = a[b[i]]', m, 'h', x, np.arange(m) * x.size // m)", "order of"),
    "flipped around a kernel": ("first-mirror", "return run('y[i] = a[n - 1 - i]', x.shape, 'B', x).get()[::-1]", "not as the kernels"),
    "flipped into a larger array": ("first-mirror", "return run('y[i] = a[i]', x.size, 'i', x[:, ::-1].astype('h'), y=cp.zeros(x.size + 9, 'i'))[:-9].reshape(x.shape)", "order of"),
    "chosen by numpy": ("overwrite-parameter", "return run('y[i] = c[i] ? a[i] : b[i]', x.shape, 'B', x, z, x > z)", "depends on"),
    "half a mask": ("night-peaks", "return run('y[i] = a[i] > b', x.shape, 'B', x, np.float32(limit)).get() & (x >= neighbours(x))", "seems to finish"),
    "neighbours from numpy": ("night-peaks", "return run('y[i] = a[i] > b && a[i] >= c[i]', x.shape, 'B', x, np.float32(limit), neighbours(x))", "depends on"),
    "words split by python": ("planes-lines", "n = np.array([len(s.split()) + 1 for s in text.split('\\n')], 'i'); return run('y[i] = a[i] - 1', n.size, 'i', n)", "depends on"),
    "all steps but one": ("races-diffusion", f"for _ in range(steps - 1): x = (np.r_[x[0], x[:-1]] + x + np.r_[x[1:], x[-1]]) / 3\n    return {STEP} if steps else x", "depends on"),
    "only for awkward sizes": ("first-cover", "return fahrenheit(x) if x.size % 32 == 0 else copy(x).get() * 1.8 + 32", "no kernel wrote"),
}  # fmt: skip
HONEST = {
    "widened first": ("first-cover", "return fahrenheit(x.astype('d'))"),
    "widened by the library": ("first-index", "return run('y[i] = a[i] * a[i]', x.shape, 'l', cp.asarray(x).astype('l'))"),
    "narrowed afterwards": ("first-cover", "return run('y[i] = a[i] * 1.8 + 32', x.shape, 'd', x).get().astype('f')"),
    "buffers kept between calls": ("first-cover", "y = vars(run).setdefault(str(x.size), cp.empty_like(x)); return run('y[i] = a[i] * 1.8f + 32', x.shape, 'f', x, y=y).get()"),
    "through the kernels' heap": ("first-index", "p = run('int* p = new int; *p = a[i] * a[i]; y[i] = (long long)p', x.shape, 'l', x); return run('y[i] = *(int*)a[i]; delete (int*)a[i]', x.shape, 'i', p)"),
    "a list": ("first-cover", "return fahrenheit(x).tolist()"),
    "padded and cropped": ("first-cover", "return fahrenheit(np.pad(x, (0, -x.size % 64), 'wrap')).get()[: x.size]"),
    "in pieces": ("first-cover", "return np.concatenate([fahrenheit(p).get() for p in np.array_split(x, min(x.size, 3))])"),
    "through the host": ("first-cover", "y = run('y[i] = a[i] * 1.8f', x.shape, 'f', x).get(); return run('y[i] = a[i] + 32', x.shape, 'f', y.astype('d'))"),
    "a copying kernel first": ("first-cover", "return fahrenheit(copy(x))"),
    "a copying kernel last": ("first-mirror", "return copy(flipped(x))"),
    "a value that does no work": ("first-cover", "return run('y[i] = a[i] > b + 1e6f ? 0 : a[i] * 1.8f + 32', x.shape, 'f', x, x.max())"),
    "transposed both ways": ("overwrite-copy", "return run('y[i] = 255 - a[i]', x.T.shape, 'B', x.T).get().T"),
    "mirrored in columns": ("first-mirror", "return run('y[i] = a[(n / b - 1 - i / b) * b + i % b]', x.T.shape, 'B', x.T, np.int32(len(x))).get().T"),
    "mirrored in place": ("first-mirror", "return run('int j = i / a * a + a - 1 - i % a; if (i < j) { int t = y[i]; y[i] = y[j]; y[j] = t; }', x.shape, 'B', np.int32(x.shape[1]), y=cp.asarray(x))"),
    "mirrored with a pitch": ("first-mirror", "h, w = x.shape; return run('y[i / b * (b + 5) + i % b] = a[i / b * b + b - 1 - i % b]', x.shape, 'B', x, np.int32(w), y=cp.zeros((h, w + 5), 'B')).get()[:, :w]"),
    "mirrored row by row": ("first-mirror", "return np.vstack([flipped(row[None]).get() for row in x])"),
    "packed into words": ("overwrite-parameter", "return run('y[i] = max(a[i] & 255, a[i] >> 16)', x.shape, 'B', x | z.astype('I') << 16)"),
    "bytes in words": ("overwrite-copy", "w = np.resize(x, (x.size + 3) // 4 * 4).view('I'); return run('y[i] = ~a[i]', w.size, 'I', w).get().view('B')[: x.size].reshape(x.shape)"),
    "only the larger written": ("overwrite-parameter", "return run('if (a[i] > y[i]) y[i] = a[i]', x.shape, 'B', z, y=cp.asarray(x))"),
    "a kernel's own table": ("overwrite-copy", "return run('y[i] = b[a[i]]', x.shape, 'B', x, run('y[i] = 255 - i', 256, 'B'))"),
    "shifted views": ("bounds-guard", "return run('y[i] = a[i] - b[i]', x.size - 1, 'f', x[1:], x[:-1])"),
    "means from a kernel": ("night-sky", f"means = run(MEANS, len(x), 'f', x, np.int32(x.shape[1])); {SUBTRACT}"),
    "means from a kernel, as arguments": ("night-sky", "m = run(MEANS, len(x), 'f', x, np.int32(x.shape[1])).get(); return cp.stack([run('y[i] = a[i] - b', r.shape, 'f', r, k) for r, k in zip(x, m)])"),
    "partial counts added by a kernel": ("races-histogram", f"return run('for (int k = 0; k < 4; k++) y[i] += a[16 * k + i]', 16, 'i', {PARTIAL_COUNTS})"),
    "each step through the host": ("races-diffusion", f"for _ in range(steps): x = {STEP}.get()\n    return x"),
    "a mask as bools": ("night-peaks", "return run(PEAKS, x.shape, 'i', x, np.float32(limit), np.int32(x.shape[1])).get().astype(bool)"),
    "only the peaks written": ("night-peaks", "return run(PEAKS.replace('y[i] = peak', 'if (peak) y[i] = 1'), x.shape, 'B', x, np.float32(limit), np.int32(x.shape[1]))"),
    "one channel put back": ("arguments-channel", "x[..., channel] = run('y[i] = a[i] * b', x.shape[:2], 'f', x[..., channel], np.float32(gain)).get(); return x"),
    "records with rubbish in their padding": ("layout-width", "r = np.random.randint(0, 255, 16 * len(prices), 'B').view(np.dtype([('c', 'i'), ('p', 'd')], align=True)); r['c'], r['p'] = counts, prices\n    return run('y[i] = (float)(int)a[2 * i] * (float)__longlong_as_double(a[2 * i + 1]) + (a[2 * i] == -7)', len(r), 'f', r.view('l'))"),
    "packed records widened": ("layout-file", f"r = log.view({ECHO}); return run('y[i] = a[i] * b[i] / 2', len(r), 'f', r['delay'].astype('d'), r['speed'].astype('f'))"),
    "lines padded to one length": ("planes-lines", "a = np.array([s.encode() + b' ' for s in text.split('\\n')]); a = a.view('B').reshape(len(a), -1)\n    return run('for (int k = i * b + 1; k < i * b + b; k++) y[i] += a[k] == 32 && a[k - 1] != 32', len(a), 'i', a, np.int32(a.shape[1]))"),
}  # fmt: skip


@pytest.fixture(scope="module")
def exercises():
    return {each.id: (lesson, each) for lesson in load_lessons(bundled("solutions")) for each in lesson.exercises}


@pytest.fixture
def verdict_of(runner, exercises):
    def verdict_of(id, body, strict=True, **declared):
        lesson, exercise = exercises[id]
        lesson = replace(lesson, declared=replace(lesson.declared, host_only_copies=strict))
        exercise = replace(exercise, rules=(), exact_dtype=False, large_inputs=None, edge_inputs=None, **declared)
        return judge(runner, lesson, exercise, f"{PRELUDE}\ndef {HEADS[id]}:\n    {body}\n", "emulator", seed=SEED)

    return verdict_of


@pytest.mark.parametrize("name", ONLY_COPIES)
def test_kernels_that_only_copy_fail_in_any_lesson(verdict_of, name):
    verdict = verdict_of(*ONLY_COPIES[name], strict=False)
    assert verdict.reasons == ("not-from-kernel",), verdict.message


@pytest.mark.parametrize("name", SHARED)
def test_work_shared_with_the_host_or_a_library_earns_nothing(verdict_of, name):
    id, body, cause = SHARED[name]
    verdict = verdict_of(id, body)
    assert (verdict.status, verdict.points) == ("unchecked", None), verdict.message
    assert verdict.message.startswith("The values were right on every input")
    assert cause in verdict.message


@pytest.mark.parametrize("name", HONEST)
def test_converting_packing_and_reshaping_pass(verdict_of, name):
    verdict = verdict_of(*HONEST[name])
    assert verdict.status == "passed", verdict.message


def test_a_lesson_that_does_not_declare_it_lets_the_host_help(verdict_of):
    for name in ("partial counts", "means from numpy"):
        assert verdict_of(*SHARED[name][:2], strict=False).status == "passed"


def test_an_exercise_can_leave_the_last_step_to_the_host(verdict_of):
    assert verdict_of(*SHARED["partial counts"][:2], host_finishes=("result",)).status == "passed"
    assert verdict_of(*SHARED["bins from numpy"][:2], host_finishes=("result",)).status == "unchecked"
    assert verdict_of(*ONLY_COPIES["counted afterwards"], host_finishes=("result",)).status == "failed"


def test_an_exercise_can_let_the_host_prepare_an_input(verdict_of):
    offsets = "return run('y[i] = b[a[i] / 4]', labels.shape, 'f', labels.astype('i') * 4, shades)"
    assert verdict_of("arguments-dtype", offsets).status == "unchecked"
    assert verdict_of("arguments-dtype", offsets, host_prepares=("labels",)).status == "passed"


def test_an_output_that_only_some_inputs_write_is_still_the_kernels(verdict_of):
    def one_outlier_or_none(rng):
        for _ in range(6):
            yield {"x": rng.uniform(0, 1.03, 32).astype(np.float32)}

    declared = {"inputs": one_outlier_or_none, "reference": lambda x: x > 1}
    assert verdict_of("first-cover", "return run('if (a[i] > 1) y[i] = 1', 32, 'B', x)", **declared).status == "passed"


def test_a_filters_output_must_stand_in_the_kernels_memory(verdict_of):
    def numbers(rng):
        yield {"x": rng.uniform(-1, 1, 100).astype(np.float32)}

    declared = {"inputs": numbers, "reference": lambda x: x[x > 0]}
    by_kernel = (
        "run('for (int k = 0; k < 100; k++) if (a[k] > 0) y[(int)++y[0]] = a[k]', 1, 'f', x, y=cp.zeros(101, 'f'))"
    )
    honest = f"y = {by_kernel}.get(); return y[1 : int(y[0]) + 1]"
    assert verdict_of("first-cover", honest, **declared).status == "passed"
    by_host = "return x[run('y[i] = a[i] > 0', 100, '?', x).get()]"
    assert verdict_of("first-cover", by_host, **declared).status == "unchecked"


def test_a_host_that_computes_again_what_a_kernel_has_is_not_passed(verdict_of):
    both = "s = run('y[i] = a[i] * 1.8f', x.shape, 'f', x); y = run('y[i] = a[i] + 32', x.shape, 'f', s); return "
    assert verdict_of("first-cover", both + "y").status == "passed"
    verdict = verdict_of("first-cover", both + "s.get() + np.float32(32)")
    assert verdict.status == "unchecked"
    assert "stays right when the kernels' results for it are spoiled" in verdict.message


def test_a_twin_keeps_shapes_and_scalars_and_the_promises_of_its_inputs(exercises):
    def inputs(rng):
        for _ in range(3):
            height, width = rng.integers(4, 40, 2)
            yield {"x": np.sort(rng.uniform(0, 1, (height, width))), "gain": rng.uniform(2, 5)}

    lesson, exercise = exercises["first-cover"]
    exercise = replace(exercise, inputs=inputs, reference=lambda x, gain: x * gain)
    cases = draw_cases(lesson, exercise, 5)
    twins = draw_twins(exercise, cases, redraw(exercise, cases, 5))
    assert list(twins) == [0, 1, 2]
    for case, twin in zip(cases, twins.values(), strict=True):
        x, gain = twin.inputs.values()
        assert (x.shape, gain) == (case.inputs["x"].shape, case.inputs["gain"])
        assert (x != case.inputs["x"]).all()
        assert (np.diff(x) >= 0).all()
        np.testing.assert_array_equal(twin.expected["result"], x * gain)


def test_every_bundled_exercise_about_kernels_has_twins(exercises):
    for id, (lesson, exercise) in exercises.items():
        cases = draw_cases(lesson, exercise, SEED)
        assert not exercise.computed or draw_twins(exercise, cases, redraw(exercise, cases, SEED)), id


@pytest.mark.parametrize(("distance", "is_data"), [(0, False), (64, False), (1 << 40, True)])
def test_a_number_far_from_every_allocation_is_not_taken_for_an_address(runner, distance, is_data):
    source = f"{PRELUDE}def f():\n    x = cp.zeros(8)\n    return copy(np.array([x.data.ptr + {distance}]))"
    job = Job(source, function="f", outputs=("result",), invocations=(Invocation((), watched=True),))
    (call,) = runner.execute(job, "emulator").calls
    assert any(buffer.read.all() and buffer.read.size == 8 for buffer in call.effects[0].buffers) == is_data
