"""An undefined value keeps its origin through copies and CuPy's functions."""

import pytest

from tests.standin.support import emulate, kernel

# Line 3 leaves the second half of `y` undefined.
HALF_SET = f"""
y = cp.zeros(8, '{{}}')
{kernel("T* y", "__shared__ T part[8]; if (i < 4) part[i] = 1; __syncthreads(); y[i] = part[i];", "typedef {} T;")}(
    (1,), (8,), (y,))
"""


def after_kernel(runner, expression, types=("f4", "float")):
    setup = HALF_SET.replace("{}", types[0], 1).replace("{}", types[1], 1)
    return emulate(runner, f"{setup}print({expression})")


@pytest.mark.parametrize("types", [("f4", "float"), ("i4", "int")])
@pytest.mark.parametrize(
    "expression",
    [
        "cp.allclose(y, 1), cp.allclose(y, cp.ones(8)), cp.array_equal(cp.ones_like(y), y)",
        "(y == 1234).any()",
        "cp.isnan(y / 1).any() | (y < 0).any()",
        "cp.diff(y)[-1]",
        "abs(y.copy() - 1).max() < 1e-5",
        "len(y[y > 5])",
        "y[::-1].get()",
    ],
)
def test_the_finding_stands_where_the_value_arose(runner, expression, types):
    findings = after_kernel(runner, expression, types).findings
    assert {(each.kind, each.line, 5 in each.related_lines) for each in findings} == {("uninitialized-read", 3, True)}
    assert "element 4 of `part`" in findings[0].message


@pytest.mark.parametrize(
    "expression", ["cp.allclose(y[:4], 1)", "cp.allclose(y, 2)", "cp.where(cp.arange(8) < 4, y, 0)", "(y * 2)[:4]"]
)
def test_a_result_that_does_not_depend_on_it_is_defined(runner, expression):
    assert after_kernel(runner, expression).findings == ()


def test_a_copy_on_the_device_takes_the_origin_along(runner):
    run = after_kernel(runner, "(z := cp.zeros(8, 'f4')).data.copy_from_device(y.data + 16, 16), z")
    assert [each.line for each in run.findings] == [3]


def test_without_a_kernel_the_function_that_read_it_is_named(runner):
    (finding,) = emulate(runner, "x = cp.empty(4)\ntotal = x.sum()\nprint(total + 1)").findings
    assert (finding.line, finding.details[0]) == (3, "The value comes from `x[0]`.")
    assert finding.details[1].startswith("`sum` reads it")
