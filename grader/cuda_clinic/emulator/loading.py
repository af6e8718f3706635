"""PTX loaded on a device: addresses for its variables and functions."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.flow.values import Flow, names_in
from cuda_clinic.emulator.memory import Allocation, Memory
from cuda_clinic.emulator.naming import source_name
from cuda_clinic.emulator.resources import AssemblerReport

# A generic address tells its space by its top byte. No host or global address has one.
WINDOW_SHIFT = 56
WINDOWS = {"shared": 1 << WINDOW_SHIFT, "local": 2 << WINDOW_SHIFT}
_FUNCTIONS = 3 << WINDOW_SHIFT


class LoadedCode:
    """`variables` holds the `__device__` and `__constant__` ones, by their lowered names."""

    def __init__(self, tree: ptx.Module, memory: Memory, line_of: Callable[[int], int | None]) -> None:
        self.tree = tree
        self.line_of = line_of
        self.mentions = {name: _mentions(function) for name, function in tree.functions.items()}
        self.functions = {_FUNCTIONS + 16 * number: name for number, name in enumerate(tree.functions)}
        self.variables = self._allocate(memory)
        self.shared = self._shared_variables()
        self._addresses = {
            **{name: address for address, name in self.functions.items()},
            **{name: allocation.address for name, allocation in self.variables.items()},
            **self._shared_addresses(),
        }
        for name, allocation in self.variables.items():
            self._initialise(allocation, tree.variables[name])
        self._flows: dict[str, Flow] = {}

    def address(self, symbol: str) -> int | None:
        """Where a variable or function lies within its own space."""
        return self._addresses.get(symbol)

    def flow(self, name: str) -> Flow:
        if name not in self._flows:
            self._flows[name] = Flow(self.tree.functions[name], self.line_of)
        return self._flows[name]

    @cached_property
    def assembled(self) -> AssemblerReport:
        """Runs the compiler again, so ask only when needed. Empty where that is not possible."""
        return AssemblerReport.read(self.tree.compiler.assembler_log() if self.tree.compiler else "")

    def _allocate(self, memory: Memory) -> dict[str, Allocation]:
        used = {link.symbol for variable in self.tree.variables.values() for link in variable.relocations}
        used = used.union(*self.mentions.values())
        allocations = {}
        for name, variable in self.tree.variables.items():
            # The C++ library's headers define hundreds of constants and empty objects.
            in_library = name.startswith(("_ZN4cuda", "_ZN18cooperative_groups"))
            unused_tag = name not in used and (in_library or (variable.size == 1 and name.startswith("_ZN")))
            if variable.space in ("global", "const") and not variable.extern and not unused_tag:
                allocation = allocations[name] = memory.allocate(
                    variable.size,
                    "managed" if variable.managed else "device",
                    origin="constant" if variable.space == "const" else "global",
                )
                allocation.name = source_name(name)
        return allocations

    def _initialise(self, allocation: Allocation, variable: ptx.Variable) -> None:
        data = bytearray(variable.data.ljust(variable.size, b"\0"))
        for link in variable.relocations:
            address = (self.address(link.symbol) or 0) + link.addend
            data[link.offset : link.offset + link.size] = address.to_bytes(8, "little")[link.first_byte :][: link.size]
        allocation.data[:] = np.frombuffer(data, np.uint8)
        allocation.undefined[:] = 0

    def _shared_variables(self) -> dict[str, ptx.Variable]:
        scopes = [self.tree.variables, *(function.variables for function in self.tree.functions.values())]
        return {name: variable for scope in scopes for name, variable in scope.items() if variable.space == "shared"}

    def _shared_addresses(self) -> dict[str, int]:
        """Far apart, so that each variable has its own bounds. All dynamic arrays are one and the same."""
        spacing = (1 << 31) // (len(self.shared) + 2) // 1024 * 1024
        numbered = enumerate(self.shared.items(), start=2)
        return {name: spacing * (1 if variable.extern else number) for number, (name, variable) in numbered}


def _mentions(function: ptx.Function) -> set[str]:
    names = {name for instruction in function.body for operand in instruction.operands for name in names_in(operand)}
    return names - function.registers.keys()
