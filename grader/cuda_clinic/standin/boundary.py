"""Where a program meets the stand-in: deciding whose fault an exception is, and what a missing name means.

An exception is the program's when the stand-in raised it with a `raise` statement, when it comes out of the
program's own code, when it says that a call's arguments do not fit, or when it was raised inside `program_errors()`.
Any other is a fault of ours, and becomes `unsupported`, so that it can never cost a student marks.
"""

import dis
import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn, TypeVar

from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.standin import real_cupy
from cuda_clinic.standin.context import Context, current
from cuda_clinic.standin.errors import CUDADriverError, CUDARuntimeError

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
_FOLDER = str(Path(__file__).parent)
_RAISE = dis.opmap["RAISE_VARARGS"]
_UNGUARDED = {"__del__", "__getattr__", "__new__", "__init_subclass__"}


class program_errors:
    """A block in which NumPy or Python judges the program's own values, so that its complaints are the program's."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: Any, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, MemoryError):
            error.__dict__["_is_programs"] = True


def guarded(function: Function) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            result = function(*arguments, **options)
            if context := getattr(Context, "active", None):
                context.tripwire.resume()
            return result
        except Unsupported as error:
            current().report_once(error)
            raise
        except Exception as error:
            if isinstance(error, CudaError | CUDARuntimeError | CUDADriverError):
                current().not_leaks.update(current().host.holders())
            if isinstance(error, CudaError):
                raise CUDARuntimeError(error.status) from None
            if _is_programs(error):
                raise
            detail = f"This is the emulator's fault, not the program's: {type(error).__name__}: {error}"
            raise current().unsupported(f"the emulator failed in `{function.__name__}`", detail) from error

    return call  # type: ignore[return-value]


def _is_programs(error: Exception) -> bool:
    if "_is_programs" in error.__dict__:
        return True
    steps: list[TracebackType] = []
    step = error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    code = steps[-1].tb_frame.f_code
    ours = [step for step in steps if step.tb_frame.f_code.co_filename.startswith(_FOLDER)]
    if any(current().script.owns(step.tb_frame) for step in steps[steps.index(ours[-1]) :]):
        return True
    return code.co_filename == __file__ or (steps[-1] is ours[-1] and code.co_code[steps[-1].tb_lasti] == _RAISE)


def missing(owner: str, name: str, complaint: str) -> NoReturn:
    """Refuse a name that the stand-in lacks: as unsupported if real CuPy may have it, otherwise as CuPy would."""
    is_private = complaint.startswith("module") and name.startswith("_") and not name.endswith("__")
    if is_private or name in real_cupy.names(owner):
        raise current().unsupported(f"the emulator does not have `{owner}.{name}`")
    raise AttributeError(f"{complaint} has no attribute '{name}'")


def exposed(path: str, shown: str = "") -> Callable[[Class], Class]:
    """Make a class the stand-in for CuPy's class at `path`. `shown` is its name in an AttributeError."""

    def expose(kind: Any) -> Any:
        for name, member in list(vars(kind).items()):
            if name in _UNGUARDED or (name.startswith("_") and not name.endswith("__")):
                continue
            if inspect.isfunction(member):
                setattr(kind, name, guarded(member))
            elif isinstance(member, property) and member.fget:
                setattr(kind, name, property(guarded(member.fget), member.fset and guarded(member.fset)))
        kind.__getattr__ = lambda self, name: missing(path, name, f"'{shown or type(self).__name__}' object")
        kind.__module__ = (shown or path).rpartition(".")[0]
        return kind

    return expose


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"


def unsupported_type(value: object) -> TypeError:
    """What CuPy says of a value that it cannot pass to a kernel."""
    return TypeError(f"Unsupported type <class '{type_name(value)}'>")


def expect(value: object, kind: type, parameter: str, expected: str = "") -> None:
    """The check that CuPy's compiled functions make of a typed parameter."""
    if not isinstance(value, kind):
        expected = expected or kind.__name__
        raise TypeError(f"Argument '{parameter}' has incorrect type (expected {expected}, got {type_name(value)})")


def as_address(value: object) -> int:
    """CuPy takes only Python's own integers as addresses, not NumPy's."""
    if not isinstance(value, int):
        raise TypeError("an integer is required")
    if not -(2**63) <= value < 2**63:
        raise OverflowError("Python int too large to convert to C ssize_t")
    return value % 2**64


def as_integer(value: Any) -> int:
    if not hasattr(value, "__int__"):
        raise TypeError("an integer is required")
    with program_errors():
        return int(value)


def as_size(value: Any) -> int:
    size = as_integer(value)
    if size < 0:
        raise OverflowError("can't convert negative value to size_t")
    return size


def as_shape(value: Any) -> tuple[int, ...]:
    with program_errors():
        shape = tuple(map(operator.index, value if isinstance(value, Iterable) else [value]))
    if any(length < 0 for length in shape):
        raise ValueError("Negative dimensions are not allowed")
    return shape
