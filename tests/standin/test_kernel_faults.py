"""Findings from inside a kernel, as a CuPy program gets them."""

import pytest

from tests.standin.support import emulate, kernel, kinds

KEEP = kernel("int** p", "p[i] = new int[3];")
RELEASE = kernel("int** p", "delete[] p[i];")
START = f"table = cp.zeros(4, np.uint64)\n{KEEP}((1,), (4,), (table,))\n"


def test_memory_that_a_kernel_never_frees_is_a_leak(runner):
    run = emulate(runner, START)
    assert kinds(run) == ["warning[leak]"]
    assert (run.findings[0].line, run.findings[0].count) == (3, 4)
    assert "48 bytes" in run.findings[0].message


@pytest.mark.parametrize(("threads", "found"), [(4, []), (3, ["warning[leak]"])])
def test_a_later_kernel_may_free_it(runner, threads, found):
    assert kinds(emulate(runner, f"{START}{RELEASE}((1,), ({threads},), (table,))")) == found


def test_a_kernel_that_was_stopped_is_not_blamed_for_a_leak(runner):
    stopped = kernel("int** p", "p[i] = new int; __trap();")
    assert kinds(emulate(runner, f"{stopped}((1,), (1,), (cp.zeros(1, np.uint64),))")) == ["error[crash]"]


def test_infinity_gets_a_word_on_what_to_write_instead(runner):
    (finding,) = emulate(runner, f"{kernel('float* x', '*x = -INFINITY;')}.compile()").findings
    assert "Write `__int_as_float(0x7f800000)` instead." in finding.message


def test_each_missing_name_gets_its_advice_once(runner):
    (finding,) = emulate(runner, f"{kernel('float* x', '*x = oops + FLT_MAX;')}.compile()").findings
    assert "Write `3.402823466e+38f` instead." in finding.message
    (finding,) = emulate(runner, f"{kernel('float* x', 'x[0] = NAN; x[1] = NAN;')}.compile()").findings
    assert finding.message.count("instead") == 1
