"""What the stand-in does beyond CuPy's API: whose fault an exception is, graded outputs, time, and legacy mode."""

import numpy as np
import pytest

from cuda_clinic.display import run_text
from cuda_clinic.runner.job import Argument, Invocation, Job
from tests.standin.support import HEADER, emulate, kernel, kinds

FILL = kernel("int* x", "x[i] = 7;")


@pytest.mark.parametrize(
    "statement",
    [
        "cp.fuse",
        "rt.mallocArray",
        "cp.cuda.cublas",
        "cp.cuda.compiler._get_arch",
        "cp.zeros(1).toDlpack",
        "cp.cuda.Stream().begin_capture",
        "import cupyx.scipy.ndimage",
        "from cupy.cuda import texture",
        "cp.RawKernel('#include <cupy/carray.cuh>', 'k').compile()",
        "cp.cuda.Module().load(b'\\x7fELF made by nvcc')",
        "rt.malloc(8 << 30)",
    ],
)
def test_what_the_emulator_lacks_is_unsupported_even_when_caught(runner, statement):
    run = emulate(runner, f"try:\n  {statement}\nexcept Exception as error:\n  print(type(error).__name__)")
    assert [(finding.kind, finding.line) for finding in run.findings] == [("unsupported", 3)]
    assert run.stdout == "Unsupported\n"
    assert not run.faulty


def test_a_bug_of_ours_is_unsupported(runner):
    run = emulate(runner, "from cuda_clinic.runtime import transfers\ntransfers._move = lambda: None\ncp.asarray([1])")
    assert kinds(run) == ["error[unsupported]"]
    assert not run.faulty


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("cp.zeroes(3)", "AttributeError"),
        ("cp.zeros(3) + cp.zeros(4)", "ValueError"),
        ("rt.malloc()", "TypeError"),
        ("cp.cuda.set_allocator(lambda size: 1 / 0)\ncp.empty(1)", "ZeroDivisionError"),
    ],
)
def test_the_programs_own_mistake_is_its_error(runner, program, error):
    run = emulate(runner, program)
    assert (run.error.partition(":")[0], run.findings) == (error, ())


@pytest.mark.parametrize(
    ("expression", "is_defined"),
    [
        ("x[:2].sum()", True),
        ("x.sum()", False),
        ("x.reshape(2, 2).max(axis=1)[0]", True),
        ("x.reshape(2, 2).max(axis=1)[1]", False),
        ("cp.concatenate([x, x]).astype('f8')[5]", True),
        ("cp.roll(x, 1)[0]", False),
        ("x[cp.array([1, 0])]", True),
        ("(x > 3).any()", True),
        ("(x > 9).any()", False),
        ("cp.zeros_like(x)", True),
        ("x[::-2]", False),
        ("x * 0", True),
        ("x.view('f4') * 0", False),
    ],
)
def test_undefined_values_pass_through_library_functions(runner, expression, is_defined):
    run = emulate(runner, f"x = cp.empty(4, 'i4')\nx[:2] = 7\n({expression}).get()")
    assert (run.error, kinds(run)) == (None, [] if is_defined else ["warning[uninitialized-read]"])


def calls(runner, body, muted=False):
    """The judged call of `answer`, whose kernel sets three of the four elements of `x`."""
    program = f"{HEADER}def answer(n):\n  x = cp.empty(4, 'i4')\n  {FILL}((1,), (n,), (x,))\n  {body}"
    job = Job(program, function="answer", invocations=(Invocation((Argument.of(3),), muted),), outputs=("result",))
    return runner.execute(job, "emulator").calls


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        ("return x", True),
        ("return x.get()", True),
        ("return x.view('u1').get().reshape(4, 4).T", True),
        ("return x.get().copy()", True),
        ("h = np.zeros(4, 'i4'); rt.memcpy(h.ctypes.data, x.data.ptr, 16, 2); return h", True),
        ("return x[:3]", False),
        ("return x.get()[:3]", False),
        ("h = x.view('u1').get(); h[12:] = 255; return h", False),
    ],
)
def test_undefined_values_in_a_graded_output(runner, body, is_error):
    errors = [finding.kind for finding in calls(runner, body)[-1].findings if finding.severity == "error"]
    assert errors == (["uninitialized-read"] if is_error else [])


def test_a_muted_launch_does_not_run(runner):
    assert not np.any(calls(runner, "return x[:3]", muted=True)[-1].outputs["result"] == 7)


def test_managed_memory_serves_both_sides(runner):
    program = f"""
        address = rt.mallocManaged(16)
        values = (ctypes.c_int * 4).from_address(address)
        values[:] = [1, 2, 3, 4]
        {kernel("int* x", "x[i] *= 2;")}((1,), (4,), (address,))
        rt.deviceSynchronize()
        cp.cuda.set_allocator(cp.cuda.MemoryPool(cp.cuda.malloc_managed).malloc)
        x = cp.arange(2, dtype="i4")
        rt.deviceSynchronize()
        print(list(values), list((ctypes.c_int * 2).from_address(x.data.ptr)), rt.pointerGetAttributes(address).type)
        rt.free(address)
        values[0]"""
    run = emulate(runner, program)
    assert run.stdout == "[2, 4, 6, 8] [0, 1] 3\n"
    assert [(finding.kind, finding.line) for finding in run.findings] == [("use-after-free", 12)]


def test_an_asynchronous_download_arrives_when_the_host_waits(runner):
    program = """
        host, stream = cupyx.zeros_pinned(2, "i8"), cp.cuda.Stream()
        cp.arange(1, 3).get(stream, out=host, blocking=False)
        print(host)
        stream.synchronize()
        print(host)"""
    assert emulate(runner, program).stdout == "[0 0]\n[1 2]\n"


DOWNLOAD = """
    host, stream = cupyx.zeros_pinned((2, 1500), "i4"), cp.cuda.Stream()
    x = cp.ones((2, 1500), "i4")
    {target}
    {statement}
    stream.synchronize()
    print(host[0].sum())"""
WHOLE, FIRST_ROW = "x.get(stream, out=host, blocking=False)", "x[0].get(stream, out=host[0], blocking=False)"


@pytest.mark.parametrize(
    ("target", "statement", "is_early"),
    [
        (WHOLE, "str(host)", True),
        (WHOLE, "np.zeros((2, 1500))[:] = host", True),
        (WHOLE, "host[1, -1] = 5", True),
        (WHOLE, f"{FILL}((1,), (1,), (cp.zeros(1, 'i4'),), stream=stream); host.sum()", True),
        (WHOLE, "cp.cuda.Stream().synchronize(); host.sum()", True),
        (WHOLE, "view = host[1:].reshape(-1); view.ctypes.data", False),
        (WHOLE, "stream.record().synchronize(); host.sum()", False),
        (WHOLE, "x.set(host, stream)", False),
        (FIRST_ROW, "host[0].sum()", True),
        (FIRST_ROW, "host[1].sum(); open('/dev/null', 'wb', 0).write(host[1])", False),
    ],
)
def test_the_host_must_wait_before_it_uses_a_download(runner, target, statement, is_early):
    run = emulate(runner, DOWNLOAD.format(target=target, statement=statement))
    assert (run.error, run.stdout) == (None, "1500\n")
    assert [finding.kind for finding in run.findings] == ["stream-race"] * is_early


def test_a_download_that_nothing_waits_for(runner):
    run = emulate(runner, "host = cupyx.zeros_pinned(2); cp.ones(2).get(out=host, blocking=False)")
    assert [finding.headline for finding in run.findings] == ["the host never waits for an asynchronous copy"]


@pytest.mark.parametrize(
    ("step", "is_early"),
    [
        ("host[:] = k; x.set(host)", True),
        ("host[:] = k; x.set(host); x.get()", False),
        ("host = cupyx.zeros_pinned(2); x.set(host)", True),
        ("host = cupyx.zeros_pinned(2); x.set(host); x.get()", False),
        ("host = cupyx.zeros_pinned(2); x.set(host); kept.append(host)", False),
        ("host = cupyx.zeros_pinned(2); cp.asarray(host)", False),
    ],
)
def test_the_host_must_wait_before_it_reuses_an_uploads_source(runner, step, is_early):
    run = emulate(runner, f"x, host, kept = cp.zeros(2), cupyx.zeros_pinned(2), []\nfor k in range(4): {step}")
    assert (run.error, kinds(run)) == (None, ["error[stream-race]"] * is_early)


@pytest.mark.parametrize(
    ("rows", "wait", "is_early"),
    [
        (2, "pass", True),
        (100, "pass", True),
        (101, "pass", False),
        (3, "done[k - 3].synchronize()", False),
        (3, "done[max(k - 4, 0)].synchronize()", True),
    ],
)
def test_each_row_of_a_pinned_array_is_an_uploads_source_of_its_own(runner, rows, wait, is_early):
    program = f"""x, ring, done = cp.zeros(2), cupyx.zeros_pinned(({rows}, 2)), []
for k in range(101):
    if k >= {rows}: {wait}
    ring[k % {rows}] = k
    x.set(ring[k % {rows}])
    done.append(cp.cuda.Stream.null.record())
x.get()"""
    run = emulate(runner, program)
    assert (run.error, kinds(run)) == (None, ["error[stream-race]"] * is_early)


def test_a_crash_during_a_download_is_still_explained(runner):
    statement = "import ctypes; ctypes.c_int.from_address(x.data.ptr).value"
    run = emulate(runner, DOWNLOAD.format(target=WHOLE, statement=statement))
    assert kinds(run) == ["error[device-pointer-on-host]"]


def test_a_kernels_time_passes_on_the_host_only_when_it_waits(runner):
    program = f"""
        start, end, x = cp.cuda.Event(), cp.cuda.Event(), cp.zeros(4, "i4")
        before = time.perf_counter()
        start.record(); {FILL}((1,), (4,), (x,)); end.record()
        try:
            cp.cuda.get_elapsed_time(start, end)
        except rt.CUDARuntimeError as error:
            print(error)
        end.synchronize()
        print(0 < cp.cuda.get_elapsed_time(start, end) <= 1000 * (time.perf_counter() - before))"""
    assert emulate(runner, program).stdout == "cudaErrorNotReady: device not ready\nTrue\n"


def test_memory_in_a_reference_cycle_is_freed_after_its_collection(runner):
    program = f"""
        import gc
        cycle = [cp.zeros(4, "i4")]
        address = cycle[0].data.ptr
        cycle.append(cycle); del cycle; gc.collect()
        {FILL}((1,), (4,), (address,))"""
    assert kinds(emulate(runner, program)) == ["error[use-after-free]"]


def test_legacy_has_one_address_space_and_no_checks(runner):
    program = f"""
        host, leaked, x = np.zeros(4, "i4"), rt.malloc(8), cp.ones(2)
        {FILL}((1,), (4,), (host.ctypes.data, 1))
        rt.memcpy(x.data.ptr, x.data.ptr + 8, 8, rt.memcpyDeviceToHost)
        rt.free(host.ctypes.data)
        print(host, ctypes.c_double.from_address(x.data.ptr).value, (x + 1).get())"""
    run = emulate(runner, program, "legacy")
    assert (run.stdout, run.error, run.findings) == ("[7 7 7 7] 1.0 [2. 2.]\n", None, ())


@pytest.mark.parametrize(
    ("source", "expected"),
    [("np.array([1, 2])", ["error[use-after-free]"]), ("host.astype('i8', copy=False)", []), ("np.asarray(host)", [])],
)
def test_a_copy_from_the_address_of_a_host_temporary(runner, source, expected):
    program = f"host, x = np.arange(2), cp.zeros(2, 'i8')\nrt.memcpy(x.data.ptr, {source}.ctypes.data, 16, 1)"
    assert kinds(emulate(runner, program)) == expected


@pytest.mark.parametrize(
    ("program", "is_timed"),
    [
        ("e = cp.cuda.Stream.null.record(); e.synchronize(); cp.cuda.get_elapsed_time(e, e)", True),
        ("time.perf_counter(); k((1,), (1,), ()); time.perf_counter()", True),
        ("time.time(); k((1,), (1,), ())", False),
    ],
)
def test_times_are_said_to_be_the_emulators(runner, program, is_timed):
    run = emulate(runner, f"k = {kernel('')}\n{program}")
    assert ("say nothing about speed" in run_text(run), run.error) == (is_timed, None)


@pytest.mark.parametrize(
    ("definition", "call", "is_dead"),
    [
        ("def ones(): return kept()", "ones()", False),
        ("class Box:\n    def copy(self): return kept()", "Box().copy()", False),
        ("import types; helpers = types.SimpleNamespace(zeros=kept)", "helpers.zeros()", False),
        ("def ones(n): return kept() if n else np.ones(4)", "ones(1)", False),
        ("import functools\n@functools.cache\ndef ones(): return np.ones(4)", "ones()", False),
        ("def ones():\n    global h\n    h = np.ones(4)\n    return h", "ones()", False),
        ("def ones(): return np.ones(4)", "ones()", True),
        ("def as_doubles(a): return a.astype('f8')", "as_doubles(kept())", True),
        ("from numpy import ones", "ones(4)", True),
        ("h = np.ones(4)", "h[::-1].copy()", True),
        ("h = np.ones(4); copy = 1", "h[::-1].copy()", True),
    ],
)
def test_only_an_array_that_numpy_has_just_made_is_a_temporary(runner, definition, call, is_dead):
    kept = "import functools; kept = functools.cache(lambda: np.ones(4)); d = cp.empty(4)"
    run = emulate(runner, f"{kept}\n{definition}\nrt.memcpy(d.data.ptr, {call}.ctypes.data, 32, 1)")
    assert kinds(run) == ["error[use-after-free]"] * is_dead


@pytest.mark.parametrize(("later", "is_dead"), [("", True), ("h = np.ones(4); p = h.ctypes.data", False)])
def test_a_temporarys_address_may_be_kept_in_a_variable(runner, later, is_dead):
    run = emulate(runner, f"d = cp.empty(4); p = np.ones(4).ctypes.data\n{later}\nrt.memcpy(d.data.ptr, p, 32, 1)")
    assert kinds(run) == ["error[use-after-free]"] * is_dead


def test_limits_round_and_the_heap_is_fixed_by_its_first_use(runner):
    """The numbers and the refusal are an H100's."""
    run = emulate(
        runner,
        f"""
        for limit, value in (0, 5000), (1, 1000), (2, 1000), (2, (9 << 20) + 5):
            rt.deviceSetLimit(limit, value); print(rt.deviceGetLimit(limit))
        {kernel("long long* x", "void* p = malloc(16); *x = (long long)p; free(p);")}((1,), (1,), (cp.zeros(1, 'i8'),))
        rt.deviceSetLimit(2, 64 << 20)
        """,
    )
    assert run.stdout.split() == ["5008", "524288", "4194304", "9502720"]
    assert (run.error, run.error_line) == ("CUDARuntimeError: cudaErrorInvalidValue: invalid argument", 5)
