"""Follows a NaN or an infinity from the instruction that made it to a result that it spoils.

The processor's own floating-point flags tell when one may have been made, so until then this costs nothing. From
there each register that holds one carries a mark, which names the instruction and the thread. A mark ends when the
value turns finite or is not selected, so a sigmoid's `1 / (1 + inf)` and a discarded `sqrtf(-1)` go unreported. Values
that were loaded or written as literals carry none. Two things give a finite result that is still wrong, and keep a
negative mark: dividing by a sum or product that overflowed, and converting a NaN to an integer.

Marks are exact in registers. Through shuffles and on-chip memory, a value that is not finite gets the latest mark.
"""

from dataclasses import dataclass, field

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.events import Cause, NonFinite
from cuda_clinic.emulator.execute.operands import items_of
from cuda_clinic.emulator.execute.state import Group, Registers, Wave
from cuda_clinic.emulator.floats import FINITE, INFINITE, NAN, as_doubles, classify, formats_of, literal, math_call
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import Flow, address_of, names_in
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.loading import WINDOW_SHIFT

_DIVIDING = {"div", "rcp", "rsqrt"}
_COPYING = {"mov", "selp"}
_MASK_VALUE = -1e9  # converting a number this low to half precision is a way to write minus infinity
_STORES_KEPT = 32  # for each pair of an origin and a store


@dataclass(eq=False)
class _Origin:
    site: Site
    line: int | None
    cause: Cause
    function: str  # of the math library, if it is part of one
    operands: np.ndarray | None = None  # a row for each operand, and a column for each thread of the wave


@dataclass(frozen=True)
class _Marks:
    """Those of one register. A mark is 1 + the origin's number * the wave's size + the place of the thread there."""

    marks: np.ndarray  # for each thread of the wave
    format: str | None


@dataclass(frozen=True)
class _Stored:
    line: int | None
    marks: np.ndarray
    format: str | None
    addresses: np.ndarray | None  # None for shared memory
    width: int


@dataclass
class _Step:
    """One instruction that a group has just run."""

    site: Site
    group: Group
    before: Registers
    places: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.places = self.group.threads - self.group.wave.first

    def value(self, operand: ptx.Operand, format: str | None) -> np.ndarray:
        if isinstance(operand, ptx.Register):
            return self.before[operand.name]
        return literal(operand if isinstance(operand, ptx.Immediate) else ptx.Immediate(0), format)


class NonFiniteTracker:
    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self._size = wave.alive.size
        self.flagged: list[Registers] = []  # the running group's registers, as they were when a flag was raised
        self.marked: dict[tuple[Flow, str], _Marks] = {}
        self.on_chip: dict[int, tuple[int, str | None]] = {}  # by INFINITE or NAN: the latest mark, and its format
        self._origins: list[_Origin] = []
        self._numbers: dict[tuple[Site, int | None, Cause], int] = {}
        self._stored: dict[tuple[int, Site], list[_Stored]] = {}

    def on_flag(self, *_: object) -> None:
        """NumPy calls this in the middle of an instruction, which has not yet written its result."""
        if not self.flagged and self._wave.running:
            self.flagged.append(dict(self._wave.running.registers))

    def run(self, group: Group, start: int) -> None:
        """Run a basic block's steps from some position, following marks. A raised flag is the previous step's."""
        code, flow = group.basic_block, group.frame.flow
        if self.flagged and start:
            self._follow(_Step(code.sites[start - 1], group, self.flagged[0]))
        self.flagged.clear()
        for site, step in zip(code.sites[start:], code.steps[start:], strict=True):
            before = {name: group.registers[name] for name in flow.reads[site] if name in group.registers}
            step(group)
            touched = any((flow, name) in self.marked for name in (*before, *flow.writes[site]))
            if (
                touched
                or self.flagged
                or site in code.library_limits
                or (self.on_chip and address_of(site.instruction))
            ):
                self._follow(_Step(site, group, before))
                self.flagged.clear()
        if self.marked and code.cost:  # it has none until it is decoded
            self._leave(group)

    def _follow(self, step: _Step) -> None:
        instruction = step.site.instruction
        if instruction.opcode in ("ld", "ldu"):
            self._load(step)
        elif instruction.opcode in ("st", "atom", "red"):
            self._store(step)
        elif not address_of(instruction):
            self._compute(step)

    def _get(self, flow: Flow, operand: ptx.Operand | None, places: np.ndarray) -> _Marks | None:
        held = self.marked.get((flow, next(names_in(operand), "")))
        return held and _Marks(held.marks[places], held.format)

    def _set(self, flow: Flow, name: str, places: np.ndarray, marks: np.ndarray | int, format: str | None) -> None:
        held = self.marked.pop((flow, name), None)
        if held or np.count_nonzero(marks):
            whole = held.marks if held else np.zeros(self._size, np.int64)
            whole[places] = marks
            if np.count_nonzero(whole):
                self.marked[flow, name] = _Marks(whole, format or (held.format if held else None))

    def _assign(self, step: _Step, marks: np.ndarray | int, format: str | None) -> None:
        """Give the results these marks, where their values bear them out."""
        flow = step.group.frame.flow
        for name in flow.writes[step.site]:
            value = step.group.registers.get(name, np.zeros(1, bool))  # an atomic's unused result is not written
            kept = (np.less(marks, 0) | (classify(value, format) > FINITE)) & (value.dtype != bool)
            self._set(flow, name, step.places, marks * kept, format)

    def _compute(self, step: _Step) -> None:
        instruction, flow, count = step.site.instruction, step.group.frame.flow, len(step.places)
        if not flow.writes[step.site]:
            return
        format, source_format = formats_of(instruction)
        sources = [item for operand in instruction.operands[1:] for item in items_of(operand)]
        weights: list[np.ndarray | bool] = [True] * len(sources)
        if instruction.opcode == "selp":
            chosen = step.value(sources.pop(), None).astype(bool)
            weights = [chosen, ~chosen]
        is_limit = step.site in step.group.basic_block.library_limits
        # The worst operand decides, so a NaN from the input hides an infinity that was made here.
        worst, marks, wrong = np.zeros(count, np.int8), np.zeros(count, np.int64), np.zeros(count, np.int64)
        last = np.zeros(count, np.int64)
        for source, weight in zip(sources, weights, strict=True):
            if is_limit and isinstance(source, ptx.Immediate):
                continue
            held = self._get(flow, source, step.places)
            kinds = (
                classify(step.value(source, source_format), source_format or (held.format if held else None)) * weight
            )
            own = held.marks * weight if held else np.zeros(1, np.int64)
            last = np.maximum(own, 0) * (kinds > FINITE)
            marks = np.where((kinds > worst) | ((kinds == worst) & (marks == 0)), last, marks)
            worst, wrong = np.maximum(worst, kinds), np.minimum(wrong, own)
            format = format or (held.format if held and not source_format else None)
        result = classify(step.group.registers[flow.writes[step.site][0]], format)
        if formats_of(instruction)[0] and (is_limit or instruction.opcode not in _COPYING):
            made = (result > worst) & (marks == 0)
            if made.any():
                marks = self._originate(step, sources, made, spread(result, count), marks)
        if instruction.opcode in _DIVIDING and last.any():
            wrong = np.minimum(wrong, -last * self._is_plain_overflow(last))
        elif instruction.opcode == "cvt" and format is None:
            wrong = np.minimum(wrong, -marks * (worst == NAN))
        self._assign(step, np.where(result > FINITE, marks, wrong), format)

    def _is_plain_overflow(self, marks: np.ndarray) -> np.ndarray:
        """An exponential that overflows is so large that dividing by it rightly gives zero. A sum may not be."""
        plain = np.array([each.cause == "overflow" and not each.function for each in self._origins])
        return plain[(marks - 1) // self._size]

    def _originate(
        self, step: _Step, sources: list[ptx.Operand], made: np.ndarray, result: np.ndarray, marks: np.ndarray
    ) -> np.ndarray:
        """`marks`, with new ones for the threads that have made a NaN or an infinity."""
        instruction = step.site.instruction
        format = formats_of(instruction)[1]
        columns = [as_doubles(step.value(source, format), format) for source in sources]
        operands = [spread(each, len(made)) for each in columns if each is not None]
        by_zero = np.zeros(1, bool)
        if operands and instruction.opcode in _DIVIDING:
            by_zero = np.abs(operands[-1]) < np.finfo(np.float32 if "ftz" in instruction.modifiers else float).tiny
        if operands and instruction.opcode == "cvt" and format == "f32":
            made = made & (operands[0] > _MASK_VALUE)
        infinite = made & (result == INFINITE)
        causes: dict[Cause, np.ndarray] = {
            "invalid": made & (result == NAN),
            "division": infinite & by_zero,
            "overflow": infinite & ~by_zero,
        }
        for cause, chosen in causes.items():
            if chosen.any():
                number = self._origin(step, cause)
                marks = np.where(chosen, 1 + number * self._size + step.places, marks)
                origin = self._origins[number]
                if len(operands) == len(sources):
                    origin.operands = (
                        np.zeros((len(sources), self._size)) if origin.operands is None else origin.operands
                    )
                    origin.operands[:, step.places[chosen]] = [each[chosen] for each in operands]
        return marks

    def _origin(self, step: _Step, cause: Cause) -> int:
        site, line = step.site, step.group.line(step.site)
        if (site, line, cause) not in self._numbers:
            function = ""
            if site.instruction.opcode not in ("div", "sqrt"):
                function = math_call(
                    self._wave.launch.kernel.module.tree.source, step.group.frame.flow.function, site.instruction
                )
                function = function or "exp" * _is_exponential(step.group.frame.flow, site)
            self._numbers[site, line, cause] = len(self._origins)
            self._origins.append(_Origin(site, line, cause, function))
        return self._numbers[site, line, cause]

    def _load(self, step: _Step) -> None:
        instruction, flow = step.site.instruction, step.group.frame.flow
        if "param" in instruction.modifiers:
            held = self._get(flow, address_of(instruction), step.places)
            self._assign(step, held.marks if held else 0, held.format if held else None)
            return
        self._assign(step, 0, None)
        if self.on_chip and self._global_addresses(step) is None:
            for name in flow.writes[step.site]:
                marks, format = np.zeros(1, np.int64), None
                for kind, (mark, stored_as) in self.on_chip.items():
                    format = formats_of(instruction)[0] or stored_as
                    marks = np.where(classify(step.group.registers[name], format) == kind, mark, marks)
                self._set(flow, name, step.places, marks, format)

    def _store(self, step: _Step) -> None:
        instruction, flow = step.site.instruction, step.group.frame.flow
        width = ptx.TYPE_SIZES.get(instruction.modifiers[-1], 1)
        for number, item in enumerate(items_of(instruction.operands[-1])):
            held = self._get(flow, item, step.places)
            if held is None and self.flagged and instruction.opcode != "st" and (format := formats_of(instruction)[0]):
                finite = spread(classify(step.value(item, format), format) == FINITE, len(step.places))
                held = _Marks((1 + self._origin(step, "overflow") * self._size + step.places) * finite, format)
            if held is None or not held.marks.any():
                continue
            if "param" in instruction.modifiers:
                name, some = next(names_in(instruction.operands[0])), held.marks != 0
                self._set(flow, name, step.places[some], held.marks[some], held.format)
                continue
            addresses = self._global_addresses(step)
            if addresses is None:
                kinds = classify(step.value(item, held.format), held.format) * (held.marks > 0)
                for kind in np.unique(kinds[kinds > FINITE]).tolist():
                    self.on_chip[kind] = int(held.marks[kinds == kind][0]), held.format
            chosen = held.marks < 0 if addresses is None else held.marks != 0
            if chosen.any() and "local" not in instruction.modifiers:
                places = None if addresses is None else spread(addresses, len(chosen))[chosen] + number * width
                self._keep(step, _Stored(step.group.line(step.site), held.marks[chosen], held.format, places, width))
        self._assign(step, 0, None)

    def _keep(self, step: _Step, stored: _Stored) -> None:
        kept = self._stored.setdefault(((abs(int(stored.marks[0])) - 1) // self._size, step.site), [])
        if len(kept) < _STORES_KEPT:
            kept.append(stored)

    def _global_addresses(self, step: _Step) -> np.ndarray | None:
        """None for shared and local memory."""
        instruction, address = step.site.instruction, address_of(step.site.instruction)
        if address is None or any(each.startswith(("shared", "local")) for each in instruction.modifiers):
            return None
        if isinstance(address.base, ptx.Register):
            addresses = step.before[address.base.name].view(np.int64) + address.offset
            return None if addresses[0] >> WINDOW_SHIFT else addresses
        variable = self._wave.launch.kernel.module.variables.get(next(names_in(address), ""))
        return np.array([variable.address + address.offset]) if variable else None

    def _leave(self, group: Group) -> None:
        """Take marks through the instruction that ends the basic block, and drop those that are no longer needed."""
        flow, places = group.frame.flow, group.threads - self._wave.first
        node = flow.nodes[group.basic_block.rank]
        instruction = node.end.instruction if node.end else None
        needed = set().union(*(flow.live[successor] for successor in node.successors))
        moves: list[tuple[Flow, str, _Marks | None]] = []
        match instruction:
            case ptx.Instruction("call", _, (results, ptx.Symbol(callee), arguments)):
                module = self._wave.launch.kernel.module
                moves = [(flow, name, None) for name in names_in(results)]
                if callee in module.tree.functions:
                    pairs = zip(module.tree.functions[callee].params, items_of(arguments), strict=False)
                    moves += [(module.flow(callee), to.name, self._get(flow, given, places)) for to, given in pairs]
                needed -= set(names_in(arguments))
            case ptx.Instruction("ret") if caller := group.frame.parent:
                returned = zip(group.frame.results, flow.function.returns, strict=False)
                moves = [(caller.flow, to, self._get(flow, ptx.Symbol(each.name), places)) for to, each in returned]
            case ptx.Instruction("shfl", _, (target, source, *_)):
                held = self.marked.get((flow, next(names_in(source), "")))
                shared = held and _Marks(held.marks.reshape(-1, WARP).max(axis=1)[places // WARP], held.format)
                moves = [(flow, next(names_in(target), ""), shared)]
        for owner, name in list(self.marked):
            if owner is flow and name not in needed:
                self._set(flow, name, places, 0, None)
        for owner, name, held in moves:
            self._set(owner, name, places, held.marks if held else 0, held.format if held else None)

    def finish(self) -> None:
        """Tell the observers of the values that still stand in memory, now that the wave has ended."""
        for stored in (each for kept in self._stored.values() for each in kept):
            kinds = self._in_memory(stored)
            entries = ((stored.marks < 0) | (kinds > FINITE)).nonzero()[0]
            numbers, places = np.divmod(np.abs(stored.marks[entries]) - 1, self._size)
            for number in np.unique(numbers).tolist():
                origin, own, first = self._origins[number], places[numbers == number], entries[numbers == number][0]
                self._wave.observer.spoiled_result(
                    NonFinite(
                        origin.site,
                        origin.line,
                        own + self._wave.first,
                        origin.cause,
                        origin.function,
                        () if origin.operands is None else tuple(origin.operands[:, own[0]].tolist()),
                        stored.line,
                        None if stored.addresses is None else int(stored.addresses[first]),
                        stored.width,
                        int(kinds[first]) if stored.marks[first] > 0 else FINITE,
                    )
                )

    def _in_memory(self, stored: _Stored) -> np.ndarray:
        memory = self._wave.launch.memory
        (starts, sizes, offsets), live = memory.table()
        if stored.addresses is None or not live:
            return np.zeros(1, np.int8)
        owners = starts.searchsorted(stored.addresses, "right") - 1
        inside = stored.addresses - starts[owners]
        valid = (inside >= 0) & (inside < sizes[owners])
        words = memory.storage.words[stored.width][(inside + offsets[owners]) * valid // stored.width]
        return classify(words, stored.format) * valid


def _is_exponential(flow: Flow, site: Site) -> bool:
    """An exponential ends in `ex2`, or in one more instruction that scales or converts its result."""
    nearby = [site, *(writer for name in flow.reads[site] for writer in flow.writers.get(name, ()))]
    return any(each.instruction.opcode == "ex2" for each in nearby)
