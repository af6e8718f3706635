"""Which registers each instruction reads and writes, which are live, and what a value was computed from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from cuda_clinic.emulator.flow.graph import Node, Site, guard_register, ordered_nodes
from cuda_clinic.emulator.ptx import (
    Address,
    Function,
    Instruction,
    Negated,
    Operand,
    OperandList,
    Pair,
    Register,
    Symbol,
    Vector,
)

CARRY = "%carry flag"
_KEEPS_POINTER = {"add", "sub", "mov", "cvta", "selp", "and", "or"}
_NO_RESULT = {"bra", "brx", "nanosleep", "pmevent"}


def names_in(operand: Operand | None) -> Iterator[str]:
    """Registers and symbols. Parameters are kept like registers, so both matter."""
    match operand:
        case Register(name) | Symbol(name) | Negated(Register(name)):
            yield name
        case Address(base):
            yield from names_in(base)
        case Vector(items) | OperandList(items):
            for item in items:
                yield from names_in(item)
        case Pair(first, second):
            yield from names_in(first)
            yield from names_in(second)


def _has_result(instruction: Instruction) -> bool:
    if instruction.opcode in ("bar", "barrier"):
        return "red" in instruction.modifiers
    operands = instruction.operands
    return bool(operands) and instruction.opcode not in _NO_RESULT and not isinstance(operands[0], Address)


def written(instruction: Instruction) -> list[str]:
    names = list(names_in(instruction.operands[0])) if _has_result(instruction) else []
    return [*names, CARRY] if "cc" in instruction.modifiers else names


def read(instruction: Instruction) -> list[str]:
    sources = instruction.operands[1:] if _has_result(instruction) else instruction.operands
    names = [name for operand in (*sources, guard_register(instruction)) for name in names_in(operand)]
    return [*names, CARRY] if instruction.opcode in ("addc", "subc", "madc") else names


def address_of(instruction: Instruction) -> Address | None:
    return next((operand for operand in instruction.operands if isinstance(operand, Address)), None)


class Flow:
    """The blocks of one function, and how values move through them."""

    def __init__(self, function: Function, line_of: Callable[[int], int | None]) -> None:
        self.function = function
        self.nodes = ordered_nodes(function, line_of)
        self.sites = [site for node in self.nodes for site in node.sites]
        self.reads = {site: read(site.instruction) for site in self.sites}
        self.writes = {site: written(site.instruction) for site in self.sites}
        self.live = self._liveness()
        # The compiler leaves a variable that was never assigned as a register that nothing writes first.
        self.unset = {name for name in self.live[self.nodes[0]] if name in function.registers}

    def _liveness(self) -> dict[Node, frozenset[str]]:
        """For each block, the names whose values on entry may still be read."""
        needs: dict[Node, frozenset[str]] = {}
        sets: dict[Node, set[str]] = {}
        for node in self.nodes:
            returns = node.end is not None and node.end.instruction.opcode == "ret"
            needed = {variable.name for variable in self.function.returns} if returns else set()
            sets[node] = set()
            for site in reversed(node.sites):
                sets[node].update(self.writes[site])
                needed.difference_update(self.writes[site])
                needed.update(self.reads[site])
            needs[node] = frozenset(needed)
        live, changed = dict(needs), True
        while changed:
            changed = False
            for node in reversed(self.nodes):
                later: frozenset[str] = frozenset().union(*(live[successor] for successor in node.successors))
                now = needs[node] | (later - sets[node])
                changed |= len(now) != len(live[node])
                live[node] = now
        return live

    @cached_property
    def writers(self) -> dict[str, list[Site]]:
        return _by_name(self.writes)

    @cached_property
    def readers(self) -> dict[str, list[Site]]:
        return _by_name(self.reads)

    def is_used(self, site: Site) -> bool:
        return any(name in self.readers for name in self.writes[site])

    def sources(
        self, names: Iterable[str], follow: Callable[[Site], Iterable[str]] | None = None
    ) -> tuple[set[str], set[Site]]:
        """The names and instructions that values are computed from. `follow` picks the operands to go on through."""
        pending = list(names)
        seen, sites = set(pending), set()
        while pending:
            for site in self.writers.get(pending.pop(), ()):
                sites.add(site)
                fresh = set(follow(site) if follow else self.reads[site]) - seen
                seen |= fresh
                pending += fresh
        return seen, sites

    def pointer_sources(self, access: Site) -> tuple[set[str], set[Site]]:
        """The names, and the loads, that the base pointer of an instruction's address may come from."""
        names, sites = self.sources(names_in(address_of(access.instruction)), self._pointer_operands)
        return names, {site for site in sites if site.instruction.opcode in ("ld", "ldu", "atom", "shfl")}

    def _pointer_operands(self, site: Site) -> list[str]:
        instruction = site.instruction
        if instruction.opcode == "mad":
            return list(names_in(instruction.operands[-1]))
        return self.reads[site] if instruction.opcode in _KEEPS_POINTER else []

    def parameter_read(self, load: Site) -> tuple[str, int] | None:
        """The kernel parameter that a load names, and the offset in it."""
        match address_of(load.instruction):
            case Address(Symbol(name), offset) if any(name == each.name for each in self.function.params):
                return (name, offset) if self.function.is_kernel else None
        return None

    def data_operands(self, site: Site) -> list[str]:
        """For `sources`: a loaded value does not come from its address."""
        return [] if address_of(site.instruction) else self.reads[site]


def _by_name(names_of: dict[Site, list[str]]) -> dict[str, list[Site]]:
    sites = defaultdict(list)
    for site, names in names_of.items():
        for name in names:
            sites[name].append(site)
    return dict(sites)
