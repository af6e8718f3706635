"""The instructions that the hardware computes from tables, to within a few units in the last place.

Those tables are not published. These give the correctly rounded result, with the hardware's special cases.
"""

import numpy as np

from cuda_clinic.emulator.arithmetic.floating import Function, through_doubles
from cuda_clinic.emulator.arithmetic.formats import FORMATS
from cuda_clinic.emulator.arithmetic.operation import F64, U64, Form, Operation, by_halves, provides

_SINGLE = FORMATS["f32"]
_FUNCTIONS: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": lambda x: np.sin(_SINGLE.flush(x)),
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}
_HIGH_WORD = 0xFFFFFFFF_00000000
_COARSE_NAN = np.array([0x7FFFFFFF_00000000], U64)

provides("ex2 tanh", "f16x2 bf16x2", "approx ftz")(by_halves)


@provides(" ".join(_FUNCTIONS), "f32", "approx ftz")
@provides("ex2 tanh", "f16 bf16", "approx ftz")
def _function(form: Form) -> Operation:
    return form.uniform(1, through_doubles(form, _FUNCTIONS[form.opcode]))


@provides("div", "f32", "approx full ftz")
def _divide(form: Form) -> Operation:
    """`approx` multiplies by the reciprocal, and that is flushed to zero for the largest divisors."""
    return form.uniform(
        2, through_doubles(form, np.divide if "full" in form else lambda a, b: a * _SINGLE.flush(1 / b))
    )


@provides("rcp rsqrt", "f64", "approx ftz")
def _double(form: Form) -> Operation:
    """With `ftz` these read and write only the high word. They give the first guess of Newton's method."""
    function = _FUNCTIONS[form.opcode]

    def coarse(a: np.ndarray) -> np.ndarray:
        result = _high_word(function(_high_word(a)))
        return np.where(np.isnan(result), _COARSE_NAN.view(F64), result)

    return form.uniform(1, coarse if "ftz" in form else function)


def _high_word(x: np.ndarray) -> np.ndarray:
    high = (x.view(U64) & _HIGH_WORD).view(F64)
    return high * (abs(high) >= 2.0**-1022)
