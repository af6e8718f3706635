"""Types that come from headers or are declared in less usual ways, and launches from a program's own wrappers."""

import pytest

from tests.standin.support import emulate, kernel, kinds

COMPLEX = "#include <cupy/complex.cuh>\n"


def test_complex_numbers(runner):
    body = "z[i] = a * conj(z[i]) + exp(z[i]) / thrust::abs(a);"
    run = emulate(
        runner,
        f"""
        k = {kernel("complex<float>* z, complex<float> a", body, COMPLEX)}
        h = np.array([1 + 2j, -0.5j], 'c8'); z = cp.asarray(h)
        k((1,), (2,), (z, np.complex64(3 + 4j)))
        print(np.allclose(z.get(), (3 + 4j) * h.conj() + np.exp(h) / 5))
        k((1,), (2,), (z, 3 + 4j))
        k((1,), (2,), (cp.zeros(2, 'c16'), np.complex64(1)))
        """,
    )
    assert run.stdout == "True\n"
    assert [(each.kind, each.line) for each in run.findings] == [("argument-mismatch", 6), ("argument-mismatch", 7)]


def test_what_our_complex_header_lacks_is_not_the_programs_fault(runner):
    run = emulate(runner, f"{kernel('complex<float>* z', 'z[i] = rint(z[i]);', COMPLEX)}.compile()")
    assert (kinds(run), run.faulty) == (["error[unsupported]"], False)


@pytest.mark.parametrize(
    ("before", "name", "right", "wrong", "kind"),
    [
        ("#include <cuda_fp16.h>\n", "half2", "f2", "f4", "argument"),
        ("#include <cuComplex.h>\n", "cuComplex", "c8", "c16", "argument"),
        ("typedef struct{int id; float mass;}Body;", "Body", "i4,f4", "f4,i4", "layout"),
        ("class Body { public: int id; float mass; };", "Body", "i4,f4", "f4,i4", "layout"),
    ],
)
def test_a_types_members_are_known(runner, before, name, right, wrong, kind):
    launches = "\n".join(f"k((1,), (1,), (cp.zeros(2, '{dtype}'),))" for dtype in (right, wrong))
    run = emulate(runner, f"k = {kernel(f'{name}* p', before=before)}\n{launches}")
    assert [(each.kind, each.line) for each in run.findings] == [(f"{kind}-mismatch", 4)]


def test_a_finding_in_a_wrapper_names_the_call(runner):
    program = """
    def call(function, *arguments):
        return function(*arguments)
    address = call(rt.malloc, 8)
    call(rt.free, address + 4)
    """
    finding = emulate(runner, program).findings[0]
    assert (finding.kind, finding.line, finding.related_lines) == ("invalid-free", 3, (5,))
    assert finding.details[-1] == "This happens in the call of `call` on line 5."


def test_a_limit_that_was_set_is_read_back(runner):
    program = """
    rt.deviceSetLimit(rt.cudaLimitStackSize, 4096)
    print(rt.deviceGetLimit(rt.cudaLimitStackSize), rt.deviceGetLimit(rt.cudaLimitMallocHeapSize))
    """
    assert emulate(runner, program).stdout == "4096 8388608\n"
