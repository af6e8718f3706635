"""Patterns in a function's code that the scheduler and the race checker treat specially."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from cuda_clinic.emulator.flow.graph import BARRIER_OPCODES, WARP_OPCODES, Loop, Node, Site, reachable
from cuda_clinic.emulator.flow.marking import is_marking
from cuda_clinic.emulator.flow.values import Flow, address_of, names_in
from cuda_clinic.emulator.ptx import Instruction, Operand, Special

_ORDERED = {"relaxed", "acquire", "release", "acq_rel", "mmio"}
_RETRIED = {"cas", "min", "max", "and", "or", "exch"}
_MEETS_OTHERS = WARP_OPCODES | BARRIER_OPCODES | {"call", "activemask", "mbarrier"}
CLOCKS = ("%clock", "%globaltimer")


def is_atomic(instruction: Instruction) -> bool:
    """Atomic in the sense of the memory model, which covers loads and stores with an ordering."""
    return instruction.opcode in ("atom", "red") or not _ORDERED.isdisjoint(instruction.modifiers)


def is_volatile(instruction: Instruction) -> bool:
    return "volatile" in instruction.modifiers


def is_block_scoped(instruction: Instruction) -> bool:
    """Atomic only among the threads of one block."""
    return "cta" in instruction.modifiers and is_atomic(instruction)


def acquires(instruction: Instruction) -> bool:
    """Whether the instruction itself makes the thread see what was released to it, as a fence after it would."""
    return not {"acquire", "acq_rel"}.isdisjoint(instruction.modifiers) and "cta" not in instruction.modifiers


def may_read_stale(instruction: Instruction) -> bool:
    """Whether a load may be served by the multiprocessor's own cache, which other blocks' stores do not update."""
    return not is_atomic(instruction) and {"volatile", "cg", "cv"}.isdisjoint(instruction.modifiers)


def reads_memory(instruction: Instruction) -> bool:
    return instruction.opcode in ("ld", "ldu", "atom") and "param" not in instruction.modifiers


@dataclass(frozen=True)
class LoopFacts:
    """What decides whether a loop goes round again."""

    line: int | None
    registers: frozenset[str]  # those that the branches inside it depend on
    watched: frozenset[Site]  # the loads, atomics, calls and the like that they depend on
    polls: bool  # it may be waiting for another thread
    awaits_memory: bool  # it tests a flag, rather than data that it moves through as a search does
    sites: tuple[Site, ...]
    meets_others: bool
    has_exit: bool
    counted: bool  # its only way out is one test of a counter that moves steadily
    counters: tuple[tuple[Operand, ...], ...]  # the two sides of each exit test that compares a counter
    squares: frozenset[str]  # the registers that it sets to a square, as `d * d <= n` does


def loop_facts(flow: Flow, loop: Loop) -> LoopFacts:
    inside = set(loop.nodes)
    sites = [site for node in loop.nodes for site in node.sites]
    branches = [node.end for node in loop.nodes if node.end and len(node.successors) > 1]
    exits = [site for site in branches if not inside.issuperset(site.node.successors)]
    tested = [name for site in branches for name in flow.reads[site]]
    names, sources = flow.sources(tested, lambda site: flow.reads[site] if site.node in inside else ())
    watched = frozenset(site for site in sources if site.node in inside and _sees_outside(site.instruction))
    counters = list(_counter_tests(flow, exits, inside))
    return LoopFacts(
        line=next((site.line for site in (*reversed(exits), *reversed(sites)) if site.line), None),
        registers=frozenset(names),
        watched=watched,
        polls=any(_may_poll(site.instruction) for site in watched),
        awaits_memory=_awaits_memory(flow, loop, watched),
        sites=tuple(sites),
        meets_others=any(site.instruction.opcode in _MEETS_OTHERS for site in sites),
        counted=len(exits) == 1 and flow.writers.get(flow.reads[exits[0]][-1]) == counters,
        counters=tuple(test.instruction.operands[1:3] for test in counters),
        squares=frozenset(name for site in sites if _is_square(site.instruction) for name in flow.writes[site]),
        has_exit=bool(exits) or any(site.instruction.opcode == "call" for site in sites),
    )


def _awaits_memory(flow: Flow, loop: Loop, watched: frozenset[Site]) -> bool:
    inside, loads = set(loop.nodes), [site for site in watched if reads_memory(site.instruction)]
    if any(_may_poll(load.instruction) for load in loads):
        return True
    bases = (name for load in loads for name in names_in(address_of(load.instruction)))
    names, _ = flow.sources(bases, lambda site: flow.reads[site] if site.node in inside else ())
    carried = names & flow.live[loop.nodes[0]]
    return bool(loads) and not any(site.node in inside for name in carried for site in flow.writers.get(name, ()))


def _counter_tests(flow: Flow, exits: list[Site], inside: set[Node]) -> Iterator[Site]:
    """Integer comparisons whose sides change in the loop only by one addition each lap, or with one that does."""

    def follow(site: Site) -> list[str]:
        return flow.reads[site] if site.node in inside else []

    def is_steady(step: Site) -> bool:
        """A product is, as in `d * d <= n`, unless it is fed back into itself."""
        if step.instruction.opcode in ("mul", "mad", "shl"):
            return step not in flow.sources(flow.reads[step], follow)[1]
        return step.instruction.opcode in ("add", "sub", "mov", "cvt")

    for test in flow.sources((name for site in exits for name in flow.reads[site]), follow)[1]:
        instruction = test.instruction
        if instruction.opcode == "setp" and test.node in inside and instruction.modifiers[-1][0] in "su":
            steps = [site for site in flow.sources(flow.reads[test], follow)[1] if site.node in inside]
            targets = [name for site in steps for name in flow.writes[site]]
            if steps and all(map(is_steady, steps)) and len(set(targets)) == len(targets):
                yield test


def _is_square(instruction: Instruction) -> bool:
    return instruction.opcode == "mul" and instruction.operands[1] == instruction.operands[2]


def _sees_outside(instruction: Instruction) -> bool:
    clock = any(isinstance(each, Special) and each.name.startswith(CLOCKS) for each in instruction.operands)
    return clock or reads_memory(instruction) or instruction.opcode in _MEETS_OTHERS


def _may_poll(instruction: Instruction) -> bool:
    return is_atomic(instruction) or is_volatile(instruction) or instruction.opcode == "call"


def _is_overwritten(flow: Flow, user: Site, load: Site) -> bool:
    """Whether the load's register was given a constant, earlier in the block of an instruction that reads it."""
    before = user.node.sites[: user.node.sites.index(user)]
    shared = set(flow.writes[load]).intersection(flow.reads[user])
    latest = next((site for site in reversed(before) if shared.intersection(flow.writes[site])), load)
    return latest is not load and not flow.reads[latest]


class Idioms:
    """Questions about one function's loads. They are asked only once a conflict has been seen."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.polls = cache(self._polls)
        self.peeks = cache(self._peeks)
        self.only_tests = cache(self._only_tests)
        self.marks = cache(self._marks)

    def _polls(self, load: Site) -> bool:
        """Whether a loop repeats the load to decide if it goes on."""
        loops = (node.repeats for node in self._flow.nodes if node.repeats)
        return any(load in loop_facts(self._flow, loop).watched for loop in loops)

    def _peeks(self, load: Site) -> bool:
        """Whether the load may be the first guess of an atomic, as before a compare-and-swap loop."""
        sites = load.node.sites
        later = sites[sites.index(load) + 1 :] + [site for node in reachable(load.node)[1:] for site in node.sites]
        return any(self._confirms(site, load) for site in later)

    def _confirms(self, site: Site, load: Site) -> bool:
        instruction = site.instruction
        if instruction.opcode == "call":  # under -G an atomic is a library function
            callee = "".join(names_in(instruction.operands[1])).lower()
            return any(f"atomic{operation}" in callee for operation in _RETRIED)
        if instruction.opcode not in ("atom", "red"):
            return False
        if "exch" in instruction.modifiers:  # it confirms nothing about a guess that its new value was computed from
            _, sources = self._flow.sources(names_in(instruction.operands[2]), self._flow.data_operands)
            if load in sources:
                return False
        tested_first = address_of(instruction) == address_of(load.instruction) and self.only_tests(load)
        return tested_first or (not _RETRIED.isdisjoint(instruction.modifiers) and self._may_overlap(site, load))

    def _may_overlap(self, first: Site, second: Site) -> bool:
        ours, theirs = self._bases(first), self._bases(second)
        return not ours or not theirs or not ours.isdisjoint(theirs)

    def _bases(self, access: Site) -> set[object]:
        """The variables and arguments that an address may start from. Empty when the code does not show them."""
        names, loads = self._flow.pointer_sources(access)
        arguments = {self._flow.parameter_read(load) for load in loads}
        variables = {name for name in names if name not in self._flow.function.registers}
        return set() if None in arguments else {*arguments, *variables}

    def _only_tests(self, load: Site) -> bool:
        """Whether the loaded value goes into comparisons and nowhere else."""
        flow = self._flow
        users = [user for name in flow.writes[load] for user in flow.readers.get(name, ())]
        for user in users:
            if user.instruction.opcode in ("cvt", "and", "mov"):
                users += [
                    each for name in flow.writes[user] for each in flow.readers.get(name, ()) if each not in users
                ]
            elif user.instruction.opcode != "setp" and not _is_overwritten(flow, user, load):
                return False
        return True

    def _marks(self, load: Site, store: Site) -> bool:
        return self.only_tests(load) and is_marking(self._flow, load, store)

    def tests_then_sets(self, load: Site, store: Site) -> bool:
        """Whether the two form `if (!seen[v]) seen[v] = 1;`, where a lost race only repeats the store."""
        flow = self._flow
        if store not in flow.reads or store.node.rank <= load.node.rank or not self.only_tests(load):
            return False
        _, sources = flow.sources(names_in(store.instruction.operands[1]), flow.data_operands)
        same_place = address_of(load.instruction) == address_of(store.instruction)
        return same_place and load not in sources
