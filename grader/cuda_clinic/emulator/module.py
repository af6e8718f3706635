"""A PTX module loaded on a device: addresses for its variables and functions, and its kernels."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.flow.idioms import is_atomic, is_volatile, loop_facts
from cuda_clinic.emulator.flow.values import Flow, names_in
from cuda_clinic.emulator.memory import Allocation, Memory
from cuda_clinic.emulator.storage import Region

# A generic address tells its space by its top byte. No host or global address has one.
WINDOW_SHIFT = 56
WINDOWS = {"shared": 1 << WINDOW_SHIFT, "local": 2 << WINDOW_SHIFT}
_FUNCTIONS = 3 << WINDOW_SHIFT


def source_name(symbol: str) -> str:
    """The last identifier in a mangled name: `tile` for `_ZZ7reverseE4tile`."""
    symbol = symbol.partition("#")[0]
    if not symbol.startswith("_Z"):
        return symbol
    parts, position = [], 0
    while match := re.compile(r"\d+").search(symbol, position):
        position = match.end() + int(match[0])
        parts.append(symbol[match.end() : position])
    last = re.search(r"E(\d+)([A-Za-z_]\w*)$", symbol.rpartition("Li")[2]) if symbol.startswith("_ZZ") else None
    if last and len(last[2]) >= int(last[1]):
        return last[2][: int(last[1])]
    return next(filter(None, reversed(parts)), symbol)


def kernel_name(symbol: str) -> str:
    """A function's name without its mangled parameters."""
    match = re.match(r"_Z(\d+)", symbol)
    return symbol[match.end() : match.end() + int(match[1])] if match else symbol


class Module:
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
        self.kernels = {name: Kernel(self, function) for name, function in tree.functions.items() if function.is_kernel}
        self._flows: dict[str, Flow] = {}

    def address(self, symbol: str) -> int | None:
        """Where a variable or function lies within its own space."""
        return self._addresses.get(symbol)

    def flow(self, name: str) -> Flow:
        if name not in self._flows:
            self._flows[name] = Flow(self.tree.functions[name], self.line_of)
        return self._flows[name]

    def _allocate(self, memory: Memory) -> dict[str, Allocation]:
        used = {link.symbol for variable in self.tree.variables.values() for link in variable.relocations}
        used = used.union(*self.mentions.values())
        allocations = {}
        for name, variable in self.tree.variables.items():
            # The C++ library's headers define hundreds of empty objects.
            unused_tag = variable.size == 1 and name.startswith("_ZN") and name not in used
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


class Kernel:
    def __init__(self, module: Module, function: ptx.Function) -> None:
        self.module = module
        self.function = function
        self.name = function.name
        self.parameter_sizes = tuple(parameter.size for parameter in function.params)

    @cached_property
    def mentions(self) -> set[str]:
        """Every name that the kernel, or anything that it can reach, refers to."""
        module = self.module
        pending, seen = [self.name], {self.name}
        while pending:
            name = pending.pop()
            variable = module.tree.variables.get(name)
            found = {link.symbol for link in variable.relocations} if variable else module.mentions.get(name, set())
            pending += found - seen
            seen |= found
        return seen

    @cached_property
    def instructions(self) -> list[ptx.Instruction]:
        functions = self.module.tree.functions
        return [instruction for name in functions if name in self.mentions for instruction in functions[name].body]

    @cached_property
    def may_wait(self) -> bool:
        """Whether a thread may wait in a loop for what another block does."""
        if not any(is_atomic(each) or is_volatile(each) for each in self.instructions):
            return False
        flows = [self.module.flow(name) for name in self.module.tree.functions if name in self.mentions]
        return any(loop_facts(flow, node.repeats).polls for flow in flows for node in flow.nodes if node.repeats)

    @cached_property
    def narrowest_stores(self) -> dict[str, int]:
        """For global and shared memory, the fewest bytes that any instruction changes at once."""
        widths: dict[str, int] = {}
        for each in self.instructions:
            if each.opcode in ("st", "atom", "red") and not {"param", "local"} & set(each.modifiers):
                named = {modifier.partition("::")[0] for modifier in each.modifiers} & {"global", "shared"}
                count = next((int(modifier[1]) for modifier in each.modifiers if modifier in ("v2", "v4", "v8")), 1)
                width = count * ptx.TYPE_SIZES.get(each.modifiers[-1], 1)
                widths.update({space: min(width, widths.get(space, 16)) for space in named or ("global", "shared")})
        return widths

    @property
    def syncs_grid(self) -> bool:
        return any(ptx.Special("%envreg1") in each.operands for each in self.instructions)

    @property
    def static_shared(self) -> int:
        return max((region.offset + region.nbytes for region in self._static_regions), default=0)

    @cached_property
    def _static_regions(self) -> list[Region]:
        regions, offset = [], 0
        for name, variable in self.module.shared.items():
            if name in self.mentions and not variable.extern:
                offset = round_up(offset, variable.align)
                regions.append(Region(self.module.address(name) or 0, variable.size, offset, source_name(name)))
                offset += variable.size
        return regions

    def shared_regions(self, dynamic_bytes: int) -> tuple[list[Region], Region | None]:
        """One block's shared variables, and which of them is the dynamic array."""
        regions, offset = [], 0
        for region in self._static_regions:  # spread out, so that any aligned address is aligned in storage too
            regions.append(Region(region.address, region.nbytes, offset, region.name))
            offset += round_up(region.nbytes, 16)
        names = [name for name, variable in self.module.shared.items() if variable.extern and name in self.mentions]
        if not names:
            return regions, None
        dynamic = Region(self.module.address(names[0]) or 0, dynamic_bytes, offset, source_name(names[0]))
        return [*regions, dynamic], dynamic


def _mentions(function: ptx.Function) -> set[str]:
    names = {name for instruction in function.body for operand in instruction.operands for name in names_in(operand)}
    return names - function.registers.keys()
