"""Integer instructions on the bytes or halves of a word: dot products and the video instructions."""

from collections.abc import Callable

import numpy as np

from cuda_clinic.emulator.arithmetic.compare import ORDERED
from cuda_clinic.emulator.arithmetic.operation import DTYPES, S64, U32, Form, Operation, provides, saturate

_VIDEO: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
}


@provides("dp4a", "s32 u32", type_count=2)
@provides("dp2a", "s32 u32", "lo hi", type_count=2)
def _dot_product(form: Form) -> Operation:
    count = int(form.opcode[2])
    first = 2 if "hi" in form else 0

    def apply(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        products = _unpack(a, form.types[0], count) * _unpack(b, form.types[1], 4)[:, first : first + count]
        return products.sum(axis=1).astype(U32) + c

    return Operation((U32,) * 3, (U32,), apply)


@provides(" ".join(f"{name}2 {name}4" for name in _VIDEO), "s32 u32", "sat add", type_count=3)
@provides("vset2 vset4", "s32 u32", " ".join([*ORDERED, "add"]), type_count=2)
def _elementwise(form: Form) -> Operation:
    name, count = form.opcode[:-1], int(form.opcode[-1])
    combine = ORDERED[form.choice(ORDERED, "eq")] if name == "vset" else _VIDEO[name]
    element = _element(form.types[0], count)

    def apply(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        results = combine(_unpack(a, form.types[-2], count), _unpack(b, form.types[-1], count))
        if "add" in form:
            return results.sum(axis=1).astype(U32) + c
        return (saturate(results, element) if "sat" in form else results.astype(element)).view(U32).ravel()

    return Operation((U32,) * 3, (U32,), apply)


@provides("vadd vsub vabsdiff vmin vmax", "s32 u32", "sat", type_count=3)
def _whole_word(form: Form) -> Operation | None:
    if "sat" in form and len(set(form.types)) > 1:  # Mixed signedness has not been held to a GPU.
        return None
    result, *sources = (DTYPES[name] for name in form.types)

    def apply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        exact = _VIDEO[form.opcode](a.astype(S64), b.astype(S64))
        if "sat" not in form:
            return exact.astype(result)
        # Whatever the manual says, the hardware clamps an unsigned result only from below.
        return np.maximum(exact, 0).astype(result) if result == U32 else saturate(exact, result)

    return Operation(tuple(sources), (result,), apply)


def _element(word_type: str, count: int) -> np.dtype:
    return np.dtype(f"{DTYPES[word_type].kind}{4 // count}")


def _unpack(words: np.ndarray, word_type: str, count: int) -> np.ndarray:
    return np.ascontiguousarray(words).view(_element(word_type, count)).reshape(-1, count).astype(S64)
