"""Fused multiply-add against exact fractions, on the inputs where rounding twice would show."""

from fractions import Fraction

import numpy as np
import pytest

from cuda_clinic.emulator.arithmetic import lookup
from tests.differential.seeded import Dice, values


def fma(kind, mode, *sources):
    with np.errstate(all="ignore"):
        return lookup("fma", (mode, kind)).apply(*sources)


@pytest.mark.parametrize(("kind", "size"), [("f32", 4), ("f64", 8)])
def test_directed_results_enclose_the_exact_one_and_the_nearest_is_nearest(kind, size):
    dice = Dice(kind)
    a, b, c = (values(dice, kind, 600).astype(f"u{size}").view(f"f{size}") for _ in range(3))
    with np.errstate(all="ignore"):
        c[::2] = -(a * b)[::2]  # What is left is the product's rounding error.
    down, up, nearest = (fma(kind, mode, a, b, c) for mode in ("rm", "rp", "rn"))
    lanes = np.flatnonzero(np.isfinite(down) & np.isfinite(up))
    assert len(lanes) > 400
    for lane in lanes:
        x, y, z, low, high, chosen = (Fraction(float(array[lane])) for array in (a, b, c, down, up, nearest))
        exact = x * y + z
        assert low == exact == high or (low < exact < high and np.nextafter(down[lane], up[lane]) == up[lane])
        assert abs(chosen - exact) == min(exact - low, high - exact)


@pytest.mark.parametrize(("kind", "dtype", "half"), [("f32", "f4", 12), ("f64", "f8", 26)])
def test_a_tiny_addend_breaks_a_tie_in_the_product(kind, dtype, half):
    epsilon = float(np.finfo(dtype).eps)
    a = np.array([1 + 2.0**-half], dtype)
    b = np.array([1 + epsilon * 2.0 ** (half - 1)], dtype)
    below = 1 + 2.0**-half + epsilon * 2.0 ** (half - 1)
    result = fma(kind, "rn", a, b, np.array([2.0**-120, 0, -(2.0**-120)], dtype))
    assert result.tolist() == [below + epsilon, below, below]
