"""Running a NumPy function as if it were one of CuPy's kernels.

It works on views of the emulator's memory, and takes its place in the current stream. To learn which bytes of its
result are undefined, it is run again with the undefined bytes of its inputs set to other values: what differs between
the results depends on them. That needs no rule for each function, and never marks too much.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.standin.arrays.elements import Elements, Opened, blank_like, device_dtype, element_bytes
from cuda_clinic.standin.arrays.undefined import differences, filled, fillings
from cuda_clinic.standin.boundary import program_errors, unsupported_type
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.streams import queue_of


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
            if any(trial[0] is not None and np.shape(trial[0]) != np.shape(parts[0]) for trial in trials):
                self._report_shape()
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
            opened.undefined[...] = differences(opened.values, trials)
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
        """The results of the extra runs, or none when every input is defined. A run that fails gives None."""
        if not any(opened.undefined.any() for opened in self._opened.values()):
            return []
        results = []
        operands = _replaced(self._arguments, {key: opened.values for key, opened in self._opened.items()})
        inputs = [opened for opened in self._opened.values() if opened.array is not target]
        for filling in fillings(operands, thorough=any(opened.undefined.any() for opened in inputs)):
            arrays = {key: filled(opened, filling, opened.array is target) for key, opened in self._opened.items()}
            try:
                result = self._call(arrays)
                results.append(result if target is None else arrays[id(target)])
            except (ValueError, IndexError, ArithmeticError, MemoryError):
                results.append(None)
        return results

    def _submit(self, written: list[Opened]) -> None:
        read = [opened for opened in self._opened.values() if all(opened is not each for each in written)]
        self._pass_on_source(read, written)
        submit(self._what, read, written)

    def _pass_on_source(self, read: list[Opened], written: list[Opened]) -> None:
        """Undefined results take the origin of the first undefined input."""
        context, gap = current(), next(filter(None, (opened.gap() for opened in read)), None)
        if gap is None:
            return
        source = context.readback.source_of(gap, self._what, context.host.line())
        for span in (opened.span for opened in written if opened.undefined.any()):
            if span.allocation:
                span.allocation.undefined_source = replace(source, span=range(span.offset, span.offset + span.nbytes))

    def _report_shape(self) -> None:
        """A shape reaches the host without any copy."""
        if gap := next(filter(None, (opened.gap() for opened in self._opened.values())), None):
            headline = f"the shape of what {self._what} gives depends on values that were never set"
            current().add(current().readback.finding(headline, "warning", gap, current().host.line()))


def submit(what: str, read: Sequence[Opened], written: Sequence[Opened], stream: Any = None) -> None:
    uses = [use for opened in read for use in opened.uses(what, "read")]
    uses += [use for opened in written for use in opened.uses(what, "write")]
    current().device.streams.submit(queue_of(stream), what, current().host.line(), uses)


def _store(result: np.ndarray, trials: Sequence[Any], order: str) -> Any:
    array = blank_like(result, result.shape, device_dtype(result.dtype), order)
    opened = Opened.of(array)
    element_bytes(opened.values)[...] = element_bytes(result)
    opened.undefined[...] = differences(result, trials) if trials else 0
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
