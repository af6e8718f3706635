"""The host and the device sharing managed, pinned and registered memory."""

import pytest

from tests.standin.support import emulate, kernel, kinds

# Each makes `h`, a NumPy view of 4,096 integers that kernels can reach at the address `p`.
MEMORY = {
    "pinned": "h = cupyx.zeros_pinned(4096, 'i4'); p = h.ctypes.data",
    "managed": "m = cp.cuda.malloc_managed(16384); p = m.ptr; "
    "h = np.frombuffer((ctypes.c_char * 16384).from_address(p), 'i4'); h[:] = 0",
    "registered": "import mmap; h = np.frombuffer(mmap.mmap(-1, 16384), 'i4'); p = h.ctypes.data; "
    "rt.hostRegister(p, 16384, 0)",
}
COPY = kernel("int* x", "x[i] = x[2048 + i] + 1;")  # writes the start, and reads the middle
LAUNCH = "k((1,), (64,), (p,))"


def play(runner, steps, memory="pinned", k=COPY):
    """The steps start on line 4."""
    ending = "rt.hostUnregister(p)" if memory == "registered" else ""
    return emulate(runner, "\n".join([MEMORY[memory], f"k = {k}", *steps, ending]))


@pytest.mark.parametrize("memory", MEMORY)
@pytest.mark.parametrize("touch", ["print(h[5])", "h[5] = 1", "h[2050] = 1", "h.sum()"])
def test_touching_what_a_kernel_may_be_using(runner, memory, touch):
    (finding,) = play(runner, [LAUNCH, touch], memory).findings
    assert (finding.kind, finding.severity, finding.line, finding.related_lines) == ("stream-race", "error", 5, (4,))


@pytest.mark.parametrize(
    "steps",
    [
        [LAUNCH, "cp.cuda.Device().synchronize()", "h[5]"],
        [LAUNCH, "cp.zeros(1).get()", "h[5]"],
        [LAUNCH, "e = cp.cuda.Stream.null.record()", "while not e.done: pass", "h[5]"],
        [LAUNCH, "h[2050]"],  # both only read it
        [LAUNCH, "h[64] = h[100]; h[2112] = 1; h[4000] = 2"],  # other bytes, some on the same pages
        [LAUNCH, LAUNCH, "d = cp.asarray(h)", "rt.deviceSynchronize()", "h[5]"],
        [
            "import threading; done = threading.Event()",
            LAUNCH,
            "cp.cuda.Stream.null.launch_host_func(lambda _: (h[5], done.set()), None)",
            "done.wait(); h[5]",
        ],
    ],
)
def test_no_alarm(runner, steps):
    run = play(runner, steps)
    assert (run.findings, run.error) == ((), None)


@pytest.mark.parametrize(
    "steps",
    [
        ["with cp.cuda.Stream(non_blocking=True): " + LAUNCH, "cp.zeros(1).get()", "h[5]"],
        ["e = cp.cuda.Stream.null.record()", LAUNCH, "e.synchronize()", "h[5]"],
        [LAUNCH, "h[100]", "d = cp.asarray(h)", "h[5]"],
        [LAUNCH, "rt.deviceSynchronize()", LAUNCH, "h[5]"],
    ],
)
def test_the_wrong_wait_is_no_wait(runner, steps):
    assert kinds(play(runner, steps)) == ["error[stream-race]"]


def test_a_library_function_counts_as_a_kernel(runner):
    run = play(runner, ["cp.ndarray(4096, 'i4', m).fill(3)", "h[9]"], "managed")
    assert "`fill` on line 4 writes" in run.findings[0].message


def test_polling_for_a_kernels_signal_is_intended(runner):
    signal = kernel("volatile int* x", "x[1] = 7; __threadfence_system(); x[0] = 1;")
    run = play(runner, ["k((1,), (1,), (p,))", "while not h[0]: pass", "print(h[1])"], k=signal)
    assert (run.stdout, run.findings) == ("7\n", ())


def test_a_small_registered_array_is_the_kernels_until_it_is_unregistered(runner):
    run = emulate(
        runner,
        f"""
        k = {kernel("int* x", "x[i] += 1;")}
        h = np.arange(5, dtype='i4'); p = h.ctypes.data + 4
        rt.hostRegister(p, 16, 0); k((1,), (4,), (p,)); rt.hostUnregister(p); print(h)
        k((1,), (4,), (p,))
        """,
    )
    assert (run.stdout, kinds(run)) == ("[0 2 3 4 5]\n", ["error[host-pointer]"])


@pytest.mark.parametrize(
    ("program", "found"),
    [
        ("rt.hostRegister(h.ctypes.data, 16, 0)", "`h` is never unregistered"),
        ("rt.hostRegister(h.ctypes.data, 32, 0); rt.hostUnregister(h.ctypes.data)", "the registration covers outside"),
        ("rt.hostRegister(h.ctypes.data, 16, 0); rt.freeHost(h.ctypes.data)", "`freeHost` was given registered memory"),
    ],
)
def test_registering_wrongly(runner, program, found):
    assert emulate(runner, f"h = np.zeros(4, 'i4')\n{program}").findings[0].headline.startswith(found)


def test_registered_pages_that_the_host_gave_up_are_left_alone(runner):
    steps = ["d = cp.zeros(4096, 'i4'); del h", "k((1,), (64,), (d,)); print(d[0]); raise SystemExit"]
    run = play(runner, steps, "registered")
    assert (run.stdout, run.error, kinds(run)) == ("1\n", None, ["warning[leak]"])


def test_a_file_may_be_read_into_the_bytes_beside_a_kernels(runner):
    steps = ["k((3,), (1024,), (p,))", "print(open('/dev/zero', 'rb', buffering=0).readinto(h[3000:]))"]
    run = play(runner, steps, k=kernel("int* x", "i += blockIdx.x * 1024; if (i < 3000) x[i] = 1;"))
    assert (run.stdout, run.error, run.findings) == ("4384\n", None, ())


@pytest.mark.parametrize(
    ("steps", "printed", "found"),
    [
        ("print(h[0]); rt.deviceSynchronize(); print(h[0])", "0\n1\n", []),
        ("h[4] = 9; print(h[5]); rt.deviceSynchronize(); print(h[:5])", "0\n[1 1 1 1 9]\n", []),
        ("k((1,), (4,), (p,)); rt.deviceSynchronize(); print(h[0])", "2\n", []),
        ("print(cp.asarray(h)[0])", "1\n", []),
        ("e = cp.cuda.Stream.null.record(); k((1,), (1,), (p + 16,)); e.synchronize(); print(h[0])", "1\n", []),
        ("h[1] = 5", "", ["error[stream-race]"]),
    ],
)
def test_a_small_registered_array_changes_only_when_the_host_has_waited(runner, steps, printed, found):
    start = f"k = {kernel('int* x', 'x[i] += 1;')}; h = np.zeros(6, 'i4'); p = h.ctypes.data; rt.hostRegister(p, 24, 0)"
    run = emulate(runner, f"{start}\nk((1,), (4,), (p,))\n{steps}\nrt.hostUnregister(p)")
    assert (run.stdout, run.error, kinds(run)) == (printed, None, found)
