"""How serious two unordered accesses are, and the words for them. Some idioms race on purpose."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cuda_clinic import findings
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.places import place
from cuda_clinic.emulator.events import Access
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.idioms import Idioms, is_atomic, is_volatile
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
        self._accessors: dict[tuple[Site, int | None], Accessor] = {}
        self._idioms: dict[Flow, Idioms] = {}

    def accessor(self, access: Access) -> Accessor:
        site = access.request.site
        key = site, access.line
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

    def _level(self, conflict: Conflict) -> np.ndarray | int:
        earlier, later = conflict.earlier, conflict.later
        read, write = (earlier, later) if earlier.action == "read" else (later, earlier)
        atomics = [is_atomic(accessor.site.instruction) for accessor in (earlier, later)]
        if earlier.strong and later.strong and any(atomics):
            return _FINE
        if read.action != "read":
            if earlier.strong and later.strong:  # a volatile flag that is handed on, as in a ticket lock
                return np.where(
                    self._ordering.has_fenced(conflict.earlier_threads), self._after_atomic(conflict), _ERROR
                )
            return self._after_atomic(conflict) if earlier.action == "atomic" else _ERROR
        idioms = self._idioms.get(read.flow) or self._idioms.setdefault(read.flow, Idioms(read.flow))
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
        earlier, later, grid = conflict.earlier, conflict.later, self._launch.grid
        first, second = int(conflict.earlier_threads[pair]), int(conflict.threads[pair])
        sides = (
            self._side(earlier, first, int(conflict.times[pair])),
            self._side(later, second, self._ordering.now - 1),
        )
        where = place(self._launch, conflict.access, int(conflict.entries[pair]))
        lines = [
            _headline(earlier, later, bool(conflict.same_value[pair])),
            sentence(f"{sides[0].who} {_VERBS[earlier.action]} {where}{on_line(earlier.line)}"),
            sentence(f"{sides[1].who} {_VERBS[later.action]} it{on_line(later.line)}"),
            _reason(first, second, grid.stride),
        ]
        if level == _WARNING:
            lines.append("This may be intended: it does no harm if either order gives the same result.")
        severity: findings.Severity = "error" if level == _ERROR else "warning"
        related = other_lines(later.line, [earlier.line])
        return findings.Finding("race", severity, later.line, "\n".join(lines), related, accesses=sides)

    def _side(self, accessor: Accessor, thread: int, time: int) -> findings.Access:
        barriers, line = self._ordering.barriers_before(thread, time)
        return findings.Access(self._launch.grid.who(thread), accessor.action, accessor.line, barriers, line)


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
