"""`cupy.random`. Shapes, types and distributions are CuPy's; the numbers are NumPy's, so they differ from a GPU's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays.operations import apply, change
from cuda_clinic.standin.boundary import exposed
from cuda_clinic.standin.context import current

_DISTRIBUTIONS = "beta binomial chisquare exponential gamma geometric poisson standard_normal uniform"
_OLD_ONLY = "choice laplace lognormal normal permutation rand randint randn random_sample"
_NEW_ONLY = "integers random"
_TYPED_IN_NUMPY = ("randint", "integers", "random")  # the others take a dtype only in CuPy


def _drawing(names: str) -> Callable[[type], type]:
    def draw(name: str) -> Callable[..., Any]:
        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            dtype = None
            if name not in _TYPED_IN_NUMPY:
                if arguments and isinstance(arguments[-1], type | np.dtype | str):
                    arguments, dtype = arguments[:-1], arguments[-1]
                dtype = options.pop("dtype", dtype)
            source = getattr(self._source, name)
            return apply(
                name, lambda *values, **named: np.asarray(source(*values, **named), dtype), *arguments, **options
            )

        method.__name__ = name
        return method

    def add_methods(kind: type) -> type:
        for name in names.split():
            setattr(kind, name, draw(name))
        return kind

    return add_methods


@exposed("cupy.random.RandomState")
@_drawing(f"{_DISTRIBUTIONS} {_OLD_ONLY}")
class RandomState:
    def __init__(self, seed: int | None = None, method: Any = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Without a seed the numbers are still fixed, so that a run can be repeated."""
        self._source = np.random.RandomState(int(seed or 0) % 2**32)

    def shuffle(self, a: Any) -> None:
        order = self._source.permutation(len(a))
        change("shuffle", lambda values: np.copyto(values, values[order]), a)


@exposed("cupy.random.Generator")
@_drawing(f"{_DISTRIBUTIONS} {_NEW_ONLY}")
class Generator:
    def __init__(self, seed: int | None = None) -> None:
        self._source = np.random.default_rng(seed or 0)


def get_random_state() -> RandomState:
    return current().own(RandomState)


def members() -> dict[str, Any]:
    def shared(name: str) -> Callable[..., Any]:
        return lambda *arguments, **options: getattr(get_random_state(), name)(*arguments, **options)

    found: dict[str, Any] = {name: shared(name) for name in f"{_DISTRIBUTIONS} {_OLD_ONLY} seed shuffle".split()}
    found |= dict.fromkeys(("random", "ranf", "sample"), found["random_sample"])
    found |= {"RandomState": RandomState, "Generator": Generator, "get_random_state": get_random_state}
    return found | {"default_rng": lambda seed=None: Generator(seed)}
