"""How serious two unordered accesses are, and the words for them. Some idioms race on purpose."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cuda_clinic import findings
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.places import place
from cuda_clinic.emulator.events import Access, Request
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.idioms import Idioms, is_atomic, is_block_scoped, is_volatile
from cuda_clinic.emulator.flow.values import Flow
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.naming import on_line, sentence
from cuda_clinic.emulator.streams import Action
from cuda_clinic.findings import other_lines

_FINE, _WARNING, _ERROR = range(3)
_VERBS: dict[Action, str] = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


@dataclass(frozen=True, eq=False)
class Accessor:
    """One memory instruction, as reached from one line."""

    site: Site
    flow: Flow
    line: int | None
    action: Action  # a store with an ordering counts as an atomic
    strong: bool  # atomic or volatile


@dataclass(frozen=True)
class Conflict:
    """Pairs of unordered accesses by two instructions. The arrays have one entry for each pair."""

    earlier: Accessor
    earlier_threads: np.ndarray
    times: np.ndarray
    later: Accessor
    access: Access
    entries: np.ndarray  # positions among the access's threads
    same_value: np.ndarray  # the order cannot matter, as the stores concerned all bring one value

    @property
    def threads(self) -> np.ndarray:
        return self.access.threads[self.entries]


class Conflicts:
    def __init__(self, launch: Launch, ordering: Ordering) -> None:
        self._launch = launch
        self._ordering = ordering
        self._accessors: dict[tuple[Request, int | None], Accessor] = {}
        self._idioms: dict[Flow, Idioms] = {}

    def accessor(self, access: Access) -> Accessor:
        site = access.request.site
        key = access.request, access.line
        if key not in self._accessors:
            atomic, action = is_atomic(site.instruction), access.request.action
            action = "atomic" if atomic and action == "write" else action
            strong = atomic or is_volatile(site.instruction)
            self._accessors[key] = Accessor(site, access.request.flow, key[1], action, strong)
        return self._accessors[key]

    def judge(self, conflict: Conflict) -> None:
        levels = np.minimum(self._level(conflict), np.where(conflict.same_value, _WARNING, _ERROR))
        for level in (_ERROR, _WARNING):
            chosen = (levels == level).nonzero()[0]
            if len(chosen):
                key = ("race", level, frozenset((conflict.earlier.line, conflict.later.line)))
                describe = partial(self._finding, conflict, chosen[0], level)
                self._launch.report.add(key, conflict.threads[chosen], describe)

    def unfenced(self, conflict: Conflict) -> None:
        """The reader has seen the writer's signal, but has run no fence of its own since."""
        earlier, later = conflict.earlier, conflict.later
        if not self._idioms_of(later.flow).peeks(later.site):
            headline = "a thread reads what another block wrote, with no fence after the signal"
            reasons = [
                "The reader has seen the writer's signal, but a plain read may still get an old value from a cache.",
                "The reader needs a `__threadfence()` of its own after the signal, or a `volatile` read.",
            ]
            describe = partial(self._described, conflict, 0, "warning", headline, reasons)
            self._launch.report.add(("unfenced", earlier.line, later.line), conflict.threads, describe)

    def _idioms_of(self, flow: Flow) -> Idioms:
        return self._idioms.get(flow) or self._idioms.setdefault(flow, Idioms(flow))

    def _level(self, conflict: Conflict) -> np.ndarray | int:
        earlier, later = conflict.earlier, conflict.later
        read, write = (earlier, later) if earlier.action == "read" else (later, earlier)
        atomics = [is_atomic(accessor.site.instruction) for accessor in (earlier, later)]
        if earlier.strong and later.strong and any(atomics):
            apart = conflict.earlier_threads // self._launch.grid.stride != conflict.threads // self._launch.grid.stride
            if _wipes_out(conflict):  # a grid's own barrier resets its counter so, after it has read it
                return np.where(self._ordering.has_acquired(conflict.threads, conflict.times), _FINE, _ERROR)
            return np.where(apart & _is_block_scoped(conflict), _ERROR, _FINE)
        if read.action != "read":
            if earlier.strong and later.strong:  # a volatile flag that is handed on, as in a ticket lock
                return np.where(
                    self._ordering.has_fenced(conflict.earlier_threads), self._after_atomic(conflict), _ERROR
                )
            return self._after_atomic(conflict) if earlier.action == "atomic" else _ERROR
        idioms = self._idioms_of(read.flow)
        if write.action == "atomic":
            if idioms.peeks(read.site):
                return _FINE
            return self._after_atomic(conflict) if write is earlier else _ERROR
        if read.strong and write.strong:
            writers = conflict.earlier_threads if write is earlier else conflict.threads
            if idioms.polls(read.site):
                return _FINE
            if idioms.only_tests(read.site):  # a flag, which a fence turns into a signal
                return np.where(self._ordering.has_fenced(writers), _FINE, _WARNING)
        marks = conflict.access.space == "global" and idioms.marks(read.site, write.site)
        return _WARNING if marks or idioms.tests_then_sets(read.site, write.site) else _ERROR

    def _after_atomic(self, conflict: Conflict) -> np.ndarray:
        """A plain access to a counter or lock, by a thread that has seen the others' atomics on it.

        The last block of a reduction resets its ticket counter so. Without a fence anywhere, a plain read is more
        likely a missing barrier.
        """
        ordered = self._ordering.has_acquired(conflict.threads, conflict.times)
        if conflict.later.action == "read":
            ordered &= self._ordering.has_fenced(conflict.earlier_threads)
        return np.where(ordered, _FINE, _ERROR)

    def _finding(self, conflict: Conflict, pair: int, level: int) -> findings.Finding:
        earlier, later = conflict.earlier, conflict.later
        headline = _headline(earlier, later, bool(conflict.same_value[pair]))
        reasons = [_reason(int(conflict.earlier_threads[pair]), int(conflict.threads[pair]), self._launch.grid.stride)]
        if _wipes_out(conflict):
            headline = "an atomic exchange may wipe out another thread's update"
            reasons.insert(0, "Each atomic is whole, but the result depends on which of the two comes first.")
        elif earlier.strong and later.strong and _is_block_scoped(conflict):
            headline = "threads of different blocks share an atomic that holds only within a block"
            reasons = ["An atomic with block scope, such as `atomicAdd_block`, is not atomic towards other blocks."]
        if level == _WARNING:
            reasons.append("This may be intended: it does no harm if either order gives the same result.")
        return self._described(conflict, pair, "error" if level == _ERROR else "warning", headline, reasons)

    def _described(
        self, conflict: Conflict, pair: int, severity: findings.Severity, headline: str, reasons: list[str]
    ) -> findings.Finding:
        earlier, later = conflict.earlier, conflict.later
        sides = (
            self._side(earlier, int(conflict.earlier_threads[pair]), int(conflict.times[pair])),
            self._side(later, int(conflict.threads[pair]), self._ordering.now - 1),
        )
        where = place(self._launch, conflict.access, int(conflict.entries[pair]))
        lines = [
            headline,
            sentence(f"{sides[0].who} {_VERBS[earlier.action]} {where}{on_line(earlier.line)}"),
            sentence(f"{sides[1].who} {_VERBS[later.action]} it{on_line(later.line)}"),
            *reasons,
        ]
        related = other_lines(later.line, [earlier.line])
        return findings.Finding("race", severity, later.line, "\n".join(lines), related, accesses=sides)

    def _side(self, accessor: Accessor, thread: int, time: int) -> findings.Access:
        barriers, line = self._ordering.barriers_before(thread, time)
        return findings.Access(self._launch.grid.who(thread), accessor.action, accessor.line, barriers, line)


def _is_block_scoped(conflict: Conflict) -> bool:
    return any(is_block_scoped(each.site.instruction) for each in (conflict.earlier, conflict.later))


def _wipes_out(conflict: Conflict) -> bool:
    """An exchange and another kind of update, of which neither looks at the old value. Locks and flags do look."""
    sides = conflict.earlier, conflict.later
    is_blind = all(
        each.site.instruction.opcode in ("atom", "red")
        and "cas" not in each.site.instruction.modifiers
        and not any(each.flow.readers.get(name) for name in each.flow.writes[each.site])
        for each in sides
    )
    return is_blind and sum("exch" in each.site.instruction.modifiers for each in sides) == 1


def _headline(earlier: Accessor, later: Accessor, same_value: bool) -> str:
    if "read" in (earlier.action, later.action):
        return "one thread reads what another writes, in no fixed order"
    if same_value:
        return "several threads store the same value to one place"
    return "two threads write to the same place, in no fixed order"


def _reason(first: int, second: int, stride: int) -> str:
    if first // stride != second // stride:
        return "They are in different blocks, which run in any order, and a barrier holds only within one block."
    if first >> 5 == second >> 5:
        return "No barrier stands between the two, and even the threads of one warp need not run in step."
    return "No barrier stands between the two, so either can come first."
