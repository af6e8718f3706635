"""Running a NumPy function as if it were one of CuPy's kernels.

It works on views of the emulator's memory, and takes its place in the current stream. To learn which bytes of its
result are undefined, it is run twice more, with the undefined bytes of its inputs set to two different values: what
differs between the two results depends on them. That needs no rule for each function, and never marks too much.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.storage import UNDEFINED
from cuda_clinic.standin.arrays.elements import Elements, Opened, blank_like, device_dtype, element_bytes
from cuda_clinic.standin.boundary import program_errors, unsupported_type
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.streams import queue_of

_TRIAL_BYTES = (0x00, 0x7B)  # as any type, zero and a large finite number


def arrays_in(value: Any, kind: type = Elements) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from arrays_in(item, kind)


def _replaced(value: Any, arrays: Mapping[int, np.ndarray]) -> Any:
    if isinstance(value, Elements):
        return arrays[id(value)]
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, arrays) for item in value)
    return value


def refuse_host_values(values: Sequence[Any]) -> None:
    """The check that CuPy's kernels make of their operands."""
    for value in values:
        if not isinstance(value, Elements | int | float | complex | np.generic):
            raise unsupported_type(value)


class Operation:
    """One call of a NumPy function. `target` is the array that it changes in place, if any."""

    def __init__(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        self._what, self._function = f"`{name}`", function
        self._arguments, self._options = list(arguments), options
        self._opened = {id(array): Opened.of(array) for array in arrays_in([arguments, list(options.values())])}

    def inspect(self) -> Any:
        """The function's own result, for one that looks only at shapes and types."""
        return self._call({key: opened.values for key, opened in self._opened.items()})

    def compute(self, order: str = "C") -> Any:
        """The result, as new device arrays or as views of the inputs."""
        result = self.inspect()
        parts = list(result) if isinstance(result, list | tuple) else [result]
        arrays = [self._as_view(part) for part in parts]
        if any(array is None for array in arrays):
            current().check()
            trials = [trial if isinstance(trial, list | tuple) else [trial] for trial in self._trials(None)]
            fresh = [index for index, array in enumerate(arrays) if array is None]
            for index in fresh:
                arrays[index] = _store(np.asarray(parts[index]), [trial[index % len(trial)] for trial in trials], order)
            self._submit([Opened.of(arrays[index]) for index in fresh])
        if hasattr(result, "_make"):
            return result._make(arrays)
        return type(result)(arrays) if isinstance(result, list | tuple) else arrays[0]

    def update(self, target: Elements) -> None:
        """Run a function that changes `target`, which is among its arguments."""
        current().check()
        opened, trials = self._opened[id(target)], self._trials(target)
        self.inspect()
        if trials:
            opened.undefined[...] = _differences(opened.values, trials)
        self._submit([opened])

    def _call(self, arrays: Mapping[int, np.ndarray]) -> Any:
        arguments = _replaced(self._arguments, arrays)
        options = {name: _replaced(value, arrays) for name, value in self._options.items()}
        with program_errors(), np.errstate(all="ignore"):
            try:
                return self._function(*arguments, **options)
            except TypeError as error:
                if re.search(r"(keyword|positional) argument", str(error)):  # CuPy's signature may differ from NumPy's
                    raise Unsupported(f"the emulator's {self._what} does not take these arguments\n{error}") from None
                raise TypeError(str(error)) from None  # CuPy has none of NumPy's subclasses

    def _as_view(self, part: Any) -> Any:
        if isinstance(part, np.ndarray):
            for opened in self._opened.values():
                if part is opened.values:
                    return opened.array
                if opened.holds(part):
                    return opened.view(part)
        return None

    def _trials(self, target: Elements | None) -> list[Any]:
        """The results of the two extra runs, or none when every input is defined. A run that fails gives None."""
        if not any(opened.undefined.any() for opened in self._opened.values()):
            return []
        results = []
        for byte in _TRIAL_BYTES:
            arrays = {key: _filled(opened, byte) for key, opened in self._opened.items()}
            try:
                result = self._call(arrays)
                results.append(result if target is None else arrays[id(target)])
            except (ValueError, IndexError, ArithmeticError, MemoryError):
                results.append(None)
        return results

    def _submit(self, written: list[Opened]) -> None:
        read = [opened for opened in self._opened.values() if all(opened is not each for each in written)]
        submit(self._what, read, written)


def submit(what: str, read: Sequence[Opened], written: Sequence[Opened], stream: Any = None) -> None:
    uses = [use for opened in read for use in opened.uses(what, "read")]
    uses += [use for opened in written for use in opened.uses(what, "write")]
    current().device.streams.submit(queue_of(stream), what, current().host.line(), uses)


def _filled(opened: Opened, byte: int) -> np.ndarray:
    copy = np.empty(opened.values.shape, opened.values.dtype)
    filling = np.uint8(bool(byte) if copy.dtype == bool else byte)
    element_bytes(copy)[...] = np.where(opened.undefined, filling, element_bytes(opened.values))
    return copy


def _differences(result: np.ndarray, trials: Sequence[Any]) -> np.ndarray | int:
    if any(trial is None or np.shape(trial) != result.shape for trial in trials):
        return UNDEFINED
    first, second = (element_bytes(np.asarray(trial, result.dtype)) for trial in trials)
    differs = first != second
    if result.dtype.kind == "f":  # zero times an undefined float is not zero: it may have been a NaN
        differs |= (np.isnan(result) & ~np.isnan(trials[0]))[..., np.newaxis]
    return differs * np.uint8(UNDEFINED)


def _store(result: np.ndarray, trials: Sequence[Any], order: str) -> Any:
    array = blank_like(result, result.shape, device_dtype(result.dtype), order)
    opened = Opened.of(array)
    element_bytes(opened.values)[...] = element_bytes(result)
    opened.undefined[...] = _differences(result, trials) if trials else 0
    return array


def apply(name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call a NumPy function on device arrays, honouring `out`."""
    operation, out = Operation(name, function, arguments, options), options.get("out")
    if out is None:
        return operation.compute()
    if not isinstance(out, Elements):
        raise unsupported_type(out)
    operation.update(out)
    return out


def change(name: str, function: Callable[..., Any], target: Any, /, *arguments: Any, **options: Any) -> None:
    """Call a NumPy function that changes its first argument."""
    if not isinstance(target, Elements):
        raise unsupported_type(target)
    Operation(name, function, [target, *arguments], options).update(target)


def fill(target: Elements, value: Any, name: str = "fill") -> None:
    """Set every element to one host value."""
    current().check()
    with program_errors():
        is_scalar = np.ndim(value) == 0 or (target.dtype.names and isinstance(value, tuple))
    if not is_scalar:
        raise ValueError(f"non-scalar numpy.ndarray cannot be used for {name}")
    opened = Opened.of(target)
    with program_errors(), np.errstate(all="ignore"):
        opened.values[...] = value
    opened.undefined[...] = 0
    if allocation := opened.span.allocation:
        allocation.note_copy(opened.span.offset, opened.span.nbytes, current().host.line())
    submit(f"`{name}`", [], [opened])
