"""Correctly rounded double precision, where the CPU's own operation will not do: fma, and directed rounding.

Each operation finds the nearest double and a *residual*, whose sign says on which side the exact result lies.
"""

import math
from fractions import Fraction

import numpy as np

from cuda_clinic.emulator.arithmetic.formats import sum_to_odd, two_sum

# Below this, the rounding error of a product may itself underflow.
_SMALLEST_SAFE_PRODUCT = 2.0**-960
_ONE, _ZERO = np.ones(1), np.zeros(1)


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str) -> np.ndarray:
    nearest, residual = _fused(a, b, c)
    if mode == "rm":  # Only in this mode is x - x negative.
        nearest = np.where((nearest == 0) & (residual == 0), -(-a * b - c), nearest)
    return direct(nearest, residual, mode)


def add(a: np.ndarray, b: np.ndarray, mode: str) -> np.ndarray:
    return fma(a, _ONE, b, mode)


def sub(a: np.ndarray, b: np.ndarray, mode: str) -> np.ndarray:
    return fma(b, -_ONE, a, mode)


def mul(a: np.ndarray, b: np.ndarray, mode: str) -> np.ndarray:
    return direct(a * b, _fused(a, b, _ZERO)[1], mode)


def div(a: np.ndarray, b: np.ndarray, mode: str) -> np.ndarray:
    quotient = a / b
    return direct(quotient, _sign_of_fused(-quotient, b, a) * np.sign(b), mode)


def rcp(a: np.ndarray, mode: str) -> np.ndarray:
    return div(_ONE, a, mode)


def sqrt(a: np.ndarray, mode: str) -> np.ndarray:
    root = np.sqrt(a)
    return direct(root, _sign_of_fused(-root, root, a), mode)


def direct(nearest: np.ndarray, residual: np.ndarray, mode: str) -> np.ndarray:
    """Step from the nearest double to its neighbour where the mode asks for that. A NaN residual means exact."""
    if mode == "rn":
        return nearest
    wrong_side, target = {
        "rp": (residual > 0, np.inf),
        "rm": (residual < 0, -np.inf),
        "rz": (np.sign(residual) * np.sign(nearest) < 0, 0.0),
    }[mode]
    return np.where(wrong_side, np.nextafter(nearest, target), nearest)


def _sign_of_fused(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    nearest, residual = _fused(a, b, c)
    return np.sign(np.where(nearest == 0, residual, nearest))


def _fused(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a * b + c, by Boldo and Melquiond's method. It fails near overflow and underflow, where fractions take over."""
    product, product_error = _two_product(a, b)
    total, total_error = two_sum(product, c)
    tail = sum_to_odd(total_error, product_error)
    nearest, residual = two_sum(total, tail)
    safe = np.isfinite(residual) & (abs(product) >= _SMALLEST_SAFE_PRODUCT)
    if np.count_nonzero(safe) == safe.size:
        return nearest, residual

    a, b, c = np.broadcast_arrays(a, b, c)
    finite_product = np.isfinite(a) & np.isfinite(b)
    nearest = np.where(safe, nearest, np.where(finite_product & ~np.isfinite(c), c + c, total))
    residual = np.where(safe, residual, 0.0)
    for lane in np.flatnonzero(~safe & finite_product & np.isfinite(c) & (a != 0) & (b != 0)):
        nearest[lane], residual[lane] = _round(Fraction(a[lane]) * Fraction(b[lane]) + Fraction(c[lane]))
    return nearest, residual


def _round(exact: Fraction) -> tuple[float, float]:
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    return nearest, (exact > nearest) - (exact < nearest)


def _two_product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded product and exactly what the rounding lost (Dekker)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _split(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
