"""A function as basic blocks, ordered so that running the earliest block first makes threads reconverge.

Every block comes after all that lead to it, loops apart. Each loop gets one entry block and one latch, through
which all its back edges pass. The latch is the loop's last block, and whatever follows the loop comes after it.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from cuda_clinic.emulator.ptx import Function, Instruction, Negated, Register, Symbol

WARP_OPCODES = {"shfl", "vote", "match", "redux", "elect"}
BARRIER_OPCODES = {"bar", "barrier"}
_LEAVES = {"ret", "exit", "trap"}
_EFFECTS = {"ld", "st", "atom", "red", "cp", "mbarrier"}
_MBARRIER_TESTS = {"test_wait", "try_wait"}
_MEETINGS = {"call"} | WARP_OPCODES | BARRIER_OPCODES
_ENDS_BLOCK = {"bra", "brx"} | _LEAVES | _MEETINGS


@dataclass(eq=False)
class Site:
    """An instruction in its place."""

    instruction: Instruction
    line: int | None  # as the editor counts; None in library code
    node: "Node" = field(repr=False)


@dataclass(eq=False)
class Node:
    """A basic block. After a guarded branch, the successors are the target and then the next block."""

    body: list[Site] = field(default_factory=list)
    end: Site | None = None
    successors: list["Node"] = field(default_factory=list, repr=False)
    enters: "Loop | None" = None
    repeats: "Loop | None" = None
    rank: int = 0

    @property
    def sites(self) -> list[Site]:
        return [*self.body, self.end] if self.end else self.body


@dataclass(eq=False)
class Loop:
    nodes: list[Node] = field(repr=False)
    one_entry: bool


def ordered_nodes(function: Function, line_of: Callable[[int], int | None]) -> list[Node]:
    """The blocks that can be reached, with the entry first."""
    entry = Node(successors=[_link(function, line_of)])
    nodes = _order(reachable(entry))
    for rank, node in enumerate(nodes):
        node.rank = rank
    return nodes


def reachable(start: Node) -> list[Node]:
    found, seen = [start], {start}
    for node in found:
        for successor in node.successors:
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def _link(function: Function, line_of: Callable[[int], int | None]) -> Node:
    starts = {index: Node() for index in (0, *function.labels.values())}

    def site(instruction: Instruction, node: Node) -> Site:
        return Site(instruction, line_of(instruction.line) if instruction.line else None, node)

    node = starts[0]
    for index, instruction in enumerate([*function.body, Instruction("ret", (), ())]):
        following = starts.get(index + 1)
        if instruction.guard and instruction.opcode != "bra":  # becomes a branch to an unguarded copy
            following, guarded = following or Node(), Node()
            node.end = site(replace(instruction, opcode="bra", modifiers=(), operands=()), node)
            node.successors = [guarded, following]
            node, instruction = guarded, replace(instruction, guard=None)
        if instruction.opcode in _ENDS_BLOCK or not _MBARRIER_TESTS.isdisjoint(instruction.modifiers):
            following = following or Node()
            node.end = site(instruction, node)
            node.successors = [starts[function.labels[label]] for label in _labels(instruction, function)]
            if instruction.guard or not (node.successors or instruction.opcode in _LEAVES):
                node.successors.append(following)
        else:
            node.body.append(site(instruction, node))
            node.successors = [following] if following else []
        node = following or node
    return starts[0]


def _labels(instruction: Instruction, function: Function) -> tuple[str, ...]:
    match instruction.opcode, instruction.operands:
        case "bra", (Symbol(name),):
            return (name,)
        case "brx", (_, Symbol(name)):
            return function.branch_targets[name]
    return ()


def guard_register(instruction: Instruction) -> Register | None:
    return instruction.guard.register if isinstance(instruction.guard, Negated) else instruction.guard


def _order(nodes: list[Node]) -> list[Node]:
    """Topological order of the strongly connected parts. Where there is a choice, the earlier source line wins."""
    parts = list(_components(nodes))
    part_of = {node: number for number, part in enumerate(parts) for node in part}
    edges = [(a, b) for a in nodes for b in a.successors if b in part_of and part_of[a] != part_of[b]]
    incoming: list[list[tuple[Node, Node]]] = [[] for _ in parts]
    outgoing: list[list[int]] = [[] for _ in parts]
    for a, b in edges:
        incoming[part_of[b]].append((a, b))
        outgoing[part_of[a]].append(part_of[b])
    unmet = [len(entries) for entries in incoming]
    ready = [(0, number) for number, count in enumerate(unmet) if not count]
    ordered: list[Node] = []
    while ready:
        _, number = heapq.heappop(ready)
        part = parts[number]
        is_loop = len(part) > 1 or part[0] in part[0].successors
        ordered += _order_loop(part, incoming[number]) if is_loop else part
        for later in outgoing[number]:
            unmet[later] -= 1
            if not unmet[later]:
                heapq.heappush(ready, (_source_order(parts[later]), later))
    return ordered


def _source_order(part: list[Node]) -> int:
    """So the body of an early return runs before the barrier below it, and an `else` after the barrier above it."""
    instructions = (site.instruction for node in part for site in node.sites)
    effects = (each for each in instructions if each.opcode in _EFFECTS or each.opcode in _MEETINGS)
    return max((2 * each.own_line + (each.opcode in _MEETINGS) for each in effects), default=0)


def _order_loop(part: list[Node], entries: list[tuple[Node, Node]]) -> list[Node]:
    header = entries[0][1]
    loop = Loop([], one_entry=all(target is header for _, target in entries))
    entry, latch = Node(successors=[header], enters=loop), Node(repeats=loop)
    for sources, stand_in in (([source for source, _ in entries], entry), (part, latch)):
        for node in sources:
            node.successors = [stand_in if successor is header else successor for successor in node.successors]
    loop.nodes = _order([*part, latch])
    latch.successors = [header]
    return [entry, *loop.nodes]


def _components(nodes: list[Node]) -> Iterator[list[Node]]:
    """Kosaraju's algorithm, without recursion, since unrolled code can be very long."""
    predecessors: dict[Node, list[Node]] = {node: [] for node in nodes}
    finished: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(nodes))]
    while stack:
        node, rest = stack[-1]
        unseen = next((each for each in rest if each in predecessors and each not in seen), None)
        if unseen:
            seen.add(unseen)
            stack.append((unseen, iter(unseen.successors)))
            continue
        stack.pop()
        if node:
            finished.append(node)
            for successor in node.successors:
                predecessors.get(successor, []).append(node)
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            part = [root]
            for member in part:
                fresh = [each for each in dict.fromkeys(predecessors[member]) if each in seen]
                seen.difference_update(fresh)
                part += fresh
            yield part
