"""The words for a NaN or an infinity that spoils a result. The executor follows it there."""

from cuda_clinic.emulator.events import NonFinite, Observer
from cuda_clinic.emulator.floats import FINITE, NAN, formats_of
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.naming import element, on_line
from cuda_clinic.findings import Finding, other_lines

_HEADLINES = {
    "invalid": "a NaN is made here, and spoils a result",
    "division": "a division by zero spoils a result",
    "overflow": "a number overflows here, and spoils a result",
}
_EXPRESSIONS = {
    "add": "computes {} + {}",
    "sub": "computes {} - {}",
    "mul": "computes {} * {}",
    "div": "computes {} / {}",
    "fma": "computes {} * {} + {}",
    "fms": "computes {} * {} - {}",
    "fnma": "computes -({} * {}) + {}",
    "rcp": "divides by {}",
    "sqrt": "takes the square root of {}",
    "rsqrt": "divides by the square root of {}",
    "cvt": "converts {}",
}
_LARGEST = {
    "f16": "The largest `__half` is 65,504.",
    "bf16": "The largest `__nv_bfloat16` is about 3.4e+38.",
    "f32": "The largest `float` is about 3.4e+38.",
    "f64": "The largest `double` is about 1.8e+308.",
}


class NonFiniteResults(Observer):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def spoiled_result(self, value: NonFinite) -> None:
        """After an error, odd numbers are more likely its effect."""
        if not self._launch.report.has_errors:
            self._launch.report.add(("non-finite", value.line), value.threads, lambda: self._finding(value))

    def _finding(self, value: NonFinite) -> Finding:
        made = "NaN" if value.cause == "invalid" else "an infinity"
        instruction = value.site.instruction
        expression = _EXPRESSIONS.get(instruction.opcode, "")
        headline, lines = _HEADLINES[value.cause], [f"The arithmetic on this line gives {made}."]
        if value.function:
            headline = (
                _HEADLINES["invalid"] if value.cause == "invalid" else "an infinity is made here, and spoils a result"
            )
            lines = [f"The line calls `{value.function}`, and gives {made}."]
        elif value.operands and expression.count("{}") == len(value.operands):
            lines = [f"The thread {expression.format(*(f'{each:.6g}' for each in value.operands))}, and gets {made}."]
        if value.cause == "overflow" and not value.function:
            lines.append(_LARGEST[formats_of(instruction)[0] or "f32"])
        lines.append(self._effect(value))
        return Finding(
            "non-finite",
            "warning",
            value.line,
            "\n".join([headline, *lines]),
            other_lines(value.line, [value.stored_on]),
        )

    def _effect(self, value: NonFinite) -> str:
        allocation = None if value.address is None else self._launch.memory.find(value.address)
        where = "shared memory"
        if allocation and value.address is not None:
            where = element(self._launch.names, allocation, value.address - allocation.address, value.width)
        where += on_line(value.stored_on)
        if value.stored != FINITE:
            return f"So {'NaN' if value.stored == NAN else 'an infinity'} is stored in {where}."
        step = "Dividing by it gives 0" if value.cause == "overflow" else "It is converted to an integer"
        return f"{step}, so a number that looks ordinary but is wrong is stored in {where}."
