"""The instructions inside a basic block: arithmetic, parameters, loads, stores and atomics."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.arithmetic import lookup
from cuda_clinic.emulator.arithmetic.operation import DTYPES, U32, U64, Form
from cuda_clinic.emulator.events import Request
from cuda_clinic.emulator.execute.decode import HINTS
from cuda_clinic.emulator.execute.operands import Undecodable, dtype_of, items_of
from cuda_clinic.emulator.execute.parameters import named_parameter
from cuda_clinic.emulator.execute.transfers import space_of
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import CARRY, address_of
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.loading import WINDOW_SHIFT, WINDOWS
from cuda_clinic.emulator.native.codegen.access import Combine, Transfers
from cuda_clinic.emulator.native.codegen.compute import results_of
from cuda_clinic.emulator.native.codegen.integers import BINARY
from cuda_clinic.emulator.native.codegen.ir import Value, unsigned
from cuda_clinic.emulator.native.codegen.records import LOADED_BYTES, SITE
from cuda_clinic.emulator.native.codegen.registers import Registers
from cuda_clinic.emulator.streams import Action

_UPDATES: dict[str, Combine] = {
    "inc": lambda old, limit, _: (old >= limit).choose(0, old + 1),
    "dec": lambda old, limit, _: (old.eq(0) | (old > limit)).choose(limit, old - 1),
    "exch": lambda old, new, _: new,
    "cas": lambda old, new, guess: old.eq(guess).choose(new, old),
}


class Instructions:
    """Writes the instructions of one step. `sites` grows with the context's table: a request and a distance each."""

    def __init__(self, registers: Registers, sites: list[tuple[Request, int]]) -> None:
        self._registers, self._sites, self._code = registers, sites, registers.code
        self._operands = registers.scope.operands
        self._loaded: dict[tuple[Site, int], Value] = {}  # where elements lie that were loaded ahead
        self._loaded_bytes = 0
        self.may_fail = False

    def write(self, site: Site) -> None:
        """Raises Undecodable for an instruction that is not compiled."""
        instruction, registers = site.instruction, self._registers
        match instruction.opcode, named_parameter(self._operands, instruction):
            case "ld", (parameter, start):
                dtype = dtype_of(instruction.modifiers[-1])
                for number, item in enumerate(items_of(instruction.operands[0])):
                    registers.write(
                        item, registers.read_parameter(parameter.name, start + number * dtype.itemsize, dtype)
                    )
            case "st", (parameter, start):
                dtype = dtype_of(instruction.modifiers[-1])
                for number, item in enumerate(items_of(instruction.operands[1])):
                    registers.write_parameter(
                        parameter.name, start + number * dtype.itemsize, registers.read(item, dtype)
                    )
            case "ld" | "ldu" | "st", _:
                self._transfer(site)
            case "atom" | "red", _:
                self._atomic(site)
            case "activemask", _:
                registers.write(instruction.operands[0], registers.mask.spread())
            case "cvta" | "isspacep", _:
                self._convert_address(instruction)
            case opcode, _ if opcode not in ("fence", "membar", *HINTS):
                self._compute(instruction)

    def _compute(self, instruction: ptx.Instruction) -> None:
        if not instruction.operands:
            raise Undecodable
        registers, (target, *sources) = self._registers, instruction.operands
        if instruction.opcode == "mov" and any(isinstance(each, ptx.Vector) for each in instruction.operands):
            self._pack(unsigned(dtype_of(instruction.modifiers[-1])), items_of(target), items_of(sources[0]))
            return
        paired = isinstance(target, ptx.Pair)
        operation = lookup(instruction.opcode, instruction.modifiers, paired)
        if operation is None or len(sources) + operation.reads_carry != len(operation.sources):
            raise Undecodable
        types = tuple(each for each in instruction.modifiers if each in DTYPES)
        flags = tuple(each for each in instruction.modifiers if each not in DTYPES)
        typed = zip([*sources, ptx.Register(CARRY)], operation.sources, strict=False)
        results = results_of(Form(instruction.opcode, types, flags, paired), [registers.read(*each) for each in typed])
        if results is None or len(items_of(target)) + operation.writes_carry != len(results):
            raise Undecodable
        for item, result, dtype in zip(
            [*items_of(target), ptx.Register(CARRY)], results, operation.results, strict=False
        ):
            registers.write(item, result.view(dtype))

    def _pack(self, whole: np.dtype, targets: tuple[ptx.Operand, ...], sources: tuple[ptx.Operand, ...]) -> None:
        """`mov` between one register and a vector of its parts."""
        registers, size = self._registers, whole.itemsize // max(len(targets), len(sources))
        if min(len(targets), len(sources)) != 1 or size not in (1, 2, 4):
            raise Undecodable
        part = np.dtype(f"u{size}")
        if len(sources) == 1:
            value = registers.read(sources[0], whole)
            for number, target in enumerate(targets):
                registers.write(target, (value >> 8 * size * number).astype(part))
        else:
            parts = (
                registers.read(each, part).astype(whole) << 8 * size * number for number, each in enumerate(sources)
            )
            registers.write(targets[0], sum(parts, self._code.constant(0, whole)))

    def _convert_address(self, instruction: ptx.Instruction) -> None:
        space = next(each for each in instruction.modifiers if each != "to").partition("::")[0]
        window, (target, source) = WINDOWS.get("local" if space == "param" else space, 0), instruction.operands
        address = self._registers.read(source, U64)
        if instruction.opcode == "isspacep" and space != "const":
            self._registers.write(target, (address >> WINDOW_SHIFT).eq(window >> WINDOW_SHIFT))
        elif instruction.modifiers[-1] == "u64":
            self._registers.write(target, address + (-window if "to" in instruction.modifiers else window))
        else:
            raise Undecodable

    def _addresses(self, instruction: ptx.Instruction) -> Value:
        """Generic, unless the instruction names shared memory."""
        address, space = address_of(instruction), space_of(instruction)
        if address is None:
            raise Undecodable
        base = address.base or ptx.Immediate(0)
        if space == "shared":
            return self._registers.read(base, U32) + address.offset
        named = self._operands.space_of(base.name) if isinstance(base, ptx.Symbol) else "global"
        return self._registers.read(base, U64) + (address.offset + WINDOWS.get(space or named, 0))

    def _arguments(self, site: Site, action: Action, addresses: Value, width: int, distance: int = 0) -> list[Value]:
        """Adds an entry to the table of sites, and returns the arguments that every function of `Transfers` takes."""
        context, self.may_fail = self._registers.context, True
        entry = context["sites"] + len(self._sites) * SITE.itemsize
        self._sites.append((Request(site, self._operands.flow, action, space_of(site.instruction), width), distance))
        return [context.address, entry, addresses, self._registers.mask, addresses.like(width - 1)]

    def _transfer(self, site: Site) -> None:
        instruction, is_store = site.instruction, site.instruction.opcode == "st"
        dtype, addresses = dtype_of(instruction.modifiers[-1]), self._addresses(instruction)
        transfers = Transfers(self._code.module, unsigned(dtype), addresses.dtype)
        if not is_store and (site, 0) not in self._loaded:
            self._load_together(site, transfers, addresses)
        for number, (item, distance, width) in enumerate(_elements(instruction)):
            if (site, number) in self._loaded:
                self._registers.write(item, self._loaded[site, number].load(unsigned(dtype), lanes=True).view(dtype))
                continue
            arguments = self._arguments(site, "write" if is_store else "read", addresses + distance, width)
            if is_store:
                self._code.call(transfers.store, *arguments, self._registers.read(item, dtype).bits)
            else:
                self._registers.write(item, self._code.call(transfers.load, *arguments).view(dtype))

    def _load_together(self, first: Site, transfers: Transfers, addresses: Value) -> None:
        """Do a load along with its followers, if it has any or is of a vector."""
        start, size = _displacement(first), dtype_of(first.instruction.modifiers[-1]).itemsize
        elements = [
            (site, number, _displacement(site) - start + distance, width)
            for site in (first, *self._followers(first))
            for number, (_, distance, width) in enumerate(_elements(site.instruction))
        ]
        low, high = min(each[2] for each in elements), max(each[2] for each in elements) + size
        is_aligned = all((distance - low) % width == 0 for _, _, distance, width in elements)
        if len(elements) < 2 or not is_aligned or self._loaded_bytes + len(elements) * size * WARP > LOADED_BYTES:
            return
        values, lowest = self._registers.context.address_of("loaded") + self._loaded_bytes, addresses + low
        arguments = [self._arguments(site, "read", lowest, width, at - low) for site, _, at, width in elements]
        alignment = lowest.like(max(each[3] for each in elements) - 1)
        self._code.call(
            transfers.load_together,
            *arguments[0][:-1],
            alignment,
            values.like(len(elements)),
            values.like(high - low),
            values,
        )
        for place, (site, number, _, _) in enumerate(elements):
            self._loaded[site, number] = values + place * size * WARP
        self._loaded_bytes += len(elements) * size * WARP

    def _followers(self, first: Site) -> Iterator[Site]:
        """Later loads of the same type through the same register, before that or memory may change."""
        body, writes, address = first.node.body, self._operands.flow.writes, address_of(first.instruction)
        if address is None or not isinstance(address.base, ptx.Register):
            return
        for before, site in pairwise(body[body.index(first) :]):
            if address.base.name in writes[before] or site.instruction.opcode in ("st", "atom", "red"):
                return
            other = address_of(site.instruction)
            if other and other.base == address.base and site.instruction.name == first.instruction.name:
                yield site

    def copy_to_local(self, site: Site, parameter: ptx.Variable) -> None:
        """For a function's parameter whose address it takes."""
        address = self._code.constant(WINDOWS["local"] + self._registers.scope.regions[parameter.name].address, U64)
        dtype = np.dtype("u1" if parameter.size % 4 else "u4")
        store = Transfers(self._code.module, dtype, U64).store
        stand_in = replace(site, instruction=ptx.Instruction("st", ("local",), ()))
        for offset in range(0, parameter.size, dtype.itemsize):
            arguments = self._arguments(stand_in, "write", address + offset, dtype.itemsize)
            self._code.call(store, *arguments, self._registers.read_parameter(parameter.name, offset, dtype))

    def _atomic(self, site: Site) -> None:
        instruction, registers, code = site.instruction, self._registers, self._code
        name = next((each for each in instruction.modifiers if each in (*BINARY, *_UPDATES)), None)
        kind, sources = instruction.modifiers[-1], instruction.operands[1 + (instruction.opcode == "atom") :]
        if name is None or len(items_of(sources[0])) > 1:
            raise Undecodable
        dtype, addresses = dtype_of(kind), self._addresses(instruction)
        transfers = Transfers(code.module, unsigned(dtype), addresses.dtype)
        *guesses, operands = (registers.read(each, dtype).bits for each in sources)
        for guess in guesses:
            registers.context.address_of("guesses").store(guess.spread())
        # In global memory, and only there, a sum of singles flushes subnormals.
        flags = [(), ("ftz",) if kind == "f32" else ()]
        updaters = [transfers.updater("_".join((name, kind, *each)), _combiner(name, kind, each)) for each in flags]
        arguments = self._arguments(site, "atomic", addresses, dtype.itemsize)
        found = code.call(transfers.atomic(name == "exch"), *arguments, operands, *map(code.address_of, updaters))
        if instruction.opcode == "atom":
            registers.write(instruction.operands[0], found.view(dtype))


def _elements(instruction: ptx.Instruction) -> Iterator[tuple[ptx.Operand, int, int]]:
    """Of a load or store, each with its distance and its width. The first answers for the alignment of a vector."""
    items, size = (
        items_of(instruction.operands[instruction.opcode == "st"]),
        dtype_of(instruction.modifiers[-1]).itemsize,
    )
    return ((item, number * size, size if number else size * len(items)) for number, item in enumerate(items))


def _displacement(site: Site) -> int:
    address = address_of(site.instruction)
    return address.offset if address else 0


def _combiner(name: str, kind: str, flags: tuple[str, ...]) -> Combine:
    def combine(old: Value, operand: Value, guess: Value) -> Value:
        results = results_of(Form(name, (kind,), flags), [each.view(dtype_of(kind)) for each in (old, operand)])
        assert results is not None
        return results[0].bits

    return _UPDATES.get(name, combine)
