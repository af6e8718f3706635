"""Marking: a store of one fixed value, made only by threads that have not read that value.

A graph search marks vertices so, a sieve marks multiples, and a search raises its stop flag. A thread that loses such a
race only does work that it could have skipped. A store whose value would set other threads going is not marking.
"""

from cuda_clinic.emulator.flow.graph import BARRIER_OPCODES, Site, guard_register, reachable
from cuda_clinic.emulator.flow.values import Flow, names_in
from cuda_clinic.emulator.ptx import Immediate, Negated, Operand, Register, Special


def is_marking(flow: Flow, load: Site, store: Site) -> bool:
    """Code that has barriers means to order its accesses, so there a race is more likely a missing one."""
    if store not in flow.reads or any(site.instruction.opcode in BARRIER_OPCODES for site in flow.sites):
        return False
    mark, stores = _constant(flow, store, store.instruction.operands[1]), _copies(flow, store)
    leads_there = any(site in stores for node in reachable(load.node) for site in node.sites)
    return leads_there and _is_uniform(flow, mark) and stores.isdisjoint(_run_on(flow, load, mark))


def _copies(flow: Flow, site: Site) -> set[Site]:
    """An unrolled loop has several instructions for one in the source."""
    return {each for each in flow.sites if (each.line, each.instruction.name) == (site.line, site.instruction.name)}


def _is_uniform(flow: Flow, value: Operand) -> bool:
    """Whether a value comes from constants and the kernel's arguments alone."""
    return not any(
        any(isinstance(operand, Special) for operand in site.instruction.operands)
        or (site.instruction.opcode in ("ld", "ldu", "atom") and not flow.parameter_read(site))
        for site in flow.sources(names_in(value))[1]
    )


def _constant(flow: Flow, user: Site, operand: Operand) -> Operand:
    """The number that a register is sure to hold at an instruction, or else the operand itself."""
    writers = flow.writers.get(operand.name, []) if isinstance(operand, Register) else []
    before = user.node.sites[: user.node.sites.index(user)]
    writers = [site for site in before if site in writers][-1:] or writers
    is_copy = len(writers) == 1 and writers[0].instruction.opcode == "mov"
    source = writers[0].instruction.operands[1] if is_copy else None
    return source if isinstance(source, Immediate) else operand


def _run_on(flow: Flow, load: Site, mark: Operand) -> set[Site]:
    """What a thread can reach once the load has given it the mark, until it runs that load again."""
    marked, predicates = set(flow.writes[load]), dict[str, bool]()
    loads, reached = _copies(flow, load), set[Site]()
    pending, seen = [(load.node, load.node.sites.index(load) + 1)], {load.node}
    while pending:
        node, start = pending.pop()
        for site in node.sites[start:]:
            if site in loads:
                break
            reached.add(site)
            _evaluate(flow, site, mark, marked, predicates)
        else:
            successors = node.successors
            guard = guard_register(node.end.instruction) if node.end else None
            if node.end and guard and guard.name in predicates:
                taken = predicates[guard.name] != isinstance(node.end.instruction.guard, Negated)
                successors = successors[:1] if taken else successors[1:]
            fresh = [successor for successor in successors if successor not in seen]
            seen.update(fresh)
            pending += [(successor, 0) for successor in fresh]
    return reached


def _evaluate(flow: Flow, site: Site, mark: Operand, marked: set[str], predicates: dict[str, bool]) -> None:
    """Note what an instruction makes of the mark. Two values that are written differently are taken to differ."""
    instruction, reads = site.instruction, flow.reads[site]
    if instruction.opcode in ("and", "or") and "pred" in instruction.modifiers:
        decisive = instruction.opcode == "or"
        if any(predicates.get(name) is decisive for name in reads):
            predicates[flow.writes[site][0]] = decisive
    elif marked.isdisjoint(reads):
        return
    elif instruction.opcode in ("cvt", "mov"):
        marked.update(flow.writes[site])
    elif instruction.opcode == "setp" and instruction.modifiers[0] in ("eq", "ne"):
        others = [_constant(flow, site, side) for side in instruction.operands[1:] if marked.isdisjoint(names_in(side))]
        if len(others) == 1:
            predicates[flow.writes[site][0]] = (others[0] == mark) == (instruction.modifiers[0] == "eq")
