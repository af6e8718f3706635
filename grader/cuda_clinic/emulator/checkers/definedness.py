"""Reports undefined values that decide something, and says where they came from.

The executor carries the undefined bits. Here the latest undefined load of each instruction is kept, with the
latest shuffle from an absent lane, and the code is followed backwards from the use to find which was the source.
When an undefined value is stored, its source is noted for that memory, so a later use still names the first cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from cuda_clinic.emulator.checkers.convergence import left_out_key
from cuda_clinic.emulator.checkers.places import locate, place
from cuda_clinic.emulator.events import Access, Arrival, Observer, Sink, UndefinedUse
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import Flow
from cuda_clinic.emulator.lanes import pick, position, spread
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.memory import Allocation, UndefinedSource
from cuda_clinic.emulator.naming import counted, on_line, sentence, title
from cuda_clinic.emulator.storage import Region
from cuda_clinic.emulator.unset import unset_locals
from cuda_clinic.findings import Finding, Severity, other_lines

_HEADLINES: dict[Sink, str] = {
    "branch": "a branch depends on a value that was never set",
    "address": "an address depends on a value that was never set",
    "atomic": "an atomic operation uses a value that was never set",
    "printf": "printf shows a value that was never set",
}


@dataclass(slots=True)
class _Load:
    access: Access
    masks: list[np.ndarray]

    def entry(self, thread: int) -> int | None:
        entry = position(self.access.threads, thread)
        return entry if entry is not None and _tainted(self.masks, len(self.access.threads))[entry] else None


@dataclass(slots=True)
class _Shuffle:
    arrival: Arrival
    lanes: np.ndarray

    def entry(self, thread: int) -> int | None:
        """Later shuffles spread the value, so any thread of the warp may be its source."""
        same_warp = (self.arrival.threads >> 5 == thread >> 5).nonzero()[0]
        return int(same_warp[0]) if len(same_warp) else None


@dataclass(frozen=True)
class _Unset:
    """A variable that was never assigned, with the first instruction that reads it, if the code shows that."""

    reader: Site | None = None
    is_float: bool = False


def _tainted(masks: list[np.ndarray], count: int) -> np.ndarray:
    return spread(reduce(np.bitwise_or, masks) != 0, count)


class Definedness(Observer):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._sources: dict[Site, _Load | _Shuffle] = {}  # oldest first
        self._shuffled = False
        self._noted: set[tuple[Site, Region | None]] = set()  # the stores whose source has been looked for
        # For a shared array, or under None for all local memory: the undefined value that was first stored there.
        self._on_chip: dict[Region | None, UndefinedSource] = {}
        self._in_global: set[Allocation] = set()  # those that this launch has noted a source for
        # A bad shuffle's result, once it is stored in shared or local memory.
        self._kept_on_chip: tuple[_Shuffle, int] | None = None

    def loaded_undefined(self, access: Access, masks: list[np.ndarray]) -> None:
        self._remember(access.request.site, _Load(access, masks))

    def shuffled_from_absent(self, arrival: Arrival, lanes: np.ndarray) -> None:
        self._shuffled = True
        self._remember(arrival.site, _Shuffle(arrival, lanes))

    def _remember(self, site: Site, source: _Load | _Shuffle) -> None:
        self._sources.pop(site, None)
        self._sources[site] = source

    def storing_undefined(self, access: Access, registers: Sequence[str], masks: list[np.ndarray]) -> None:
        """Copying undefined bytes is no fault, but a shuffle's rubbish in global memory is a wrong result."""
        site, flow = access.request.site, access.request.flow
        entries = _tainted(masks, len(access.threads)).nonzero()[0]
        if not len(entries):
            return
        region = None if access.space == "local" else locate(self._launch, access, entries[0])[0]
        if self._shuffled or (site, region) not in self._noted:
            self._noted.add((site, region))
            thread = int(access.threads[entries[0]])
            source, entry = self._source(site, flow, registers, thread)
            if isinstance(source, _Shuffle) and access.space == "global":
                self._report_shuffle(source, entry, access.line)
            elif isinstance(source, _Shuffle):
                self._kept_on_chip = source, entry
            elif self._stored_in(region) is None or (isinstance(region, Allocation) and region not in self._in_global):
                self._note(region, self._origin(source, entry, access.line, thread))
        if region and (stored := self._stored_in(region)):
            self._note(region, replace(stored, span=self._widened(stored.span, access, region, entries)))

    def _stored_in(self, region: Region | None) -> UndefinedSource | None:
        return region.undefined_source if isinstance(region, Allocation) else self._on_chip.get(region)

    def _note(self, region: Region | None, source: UndefinedSource) -> None:
        if isinstance(region, Allocation):
            region.undefined_source = source
            self._in_global.add(region)
        else:
            self._on_chip[region] = source

    def _widened(self, span: range, access: Access, region: Region, entries: np.ndarray) -> range:
        offsets = pick(access.offsets, entries)
        offsets = (offsets % self._launch.shared_stride if access.space == "shared" else offsets) - region.offset
        low, high = int(offsets.min()), int(offsets.max()) + access.request.width
        return range(min(low, span.start), max(high, span.stop)) if span else range(low, high)

    def used_undefined(self, use: UndefinedUse) -> None:
        line, threads = use.line, use.threads
        key = "undefined", line, use.sink
        known = key in self._launch.report
        source, entry = (_Unset(), 0) if known else self._source(use.site, use.flow, use.registers, int(threads[0]))
        if isinstance(source, _Shuffle):
            self._report_shuffle(source, entry, line)
        else:
            self._launch.report.add(key, threads, lambda: self._finding(use, source, entry))

    def _source(
        self, site: Site, flow: Flow, names: Sequence[str], thread: int
    ) -> tuple[_Load | _Shuffle | _Unset, int]:
        registers, sites = flow.sources(names, flow.data_operands) if names else (set(), {site})
        sources = list(reversed(self._sources.items()))
        traced = [source for each, source in sources if each in sites]
        found = self._first_with(traced, thread)
        if found is None and not registers.isdisjoint(flow.unset):
            return _first_reader(flow, registers & flow.unset, {site, *sites}), 0
        # Through a call or from another lane there is no trail, and the latest undefined value is the best guess.
        found = found or self._first_with([source for _, source in sources], thread) or self._any_of(traced)
        if found and isinstance(found[0], _Load) and found[0].access.space != "global" and self._kept_on_chip:
            return self._kept_on_chip
        return found or (_Unset(), 0)

    @staticmethod
    def _first_with(sources: list[_Load | _Shuffle], thread: int) -> tuple[_Load | _Shuffle, int] | None:
        entries = ((source, source.entry(thread)) for source in sources)
        return next(((source, entry) for source, entry in entries if entry is not None), None)

    @staticmethod
    def _any_of(sources: list[_Load | _Shuffle]) -> tuple[_Load, int] | None:
        loads = (source for source in sources if isinstance(source, _Load))
        return next(((load, int(_tainted(load.masks, len(load.access.threads)).argmax())) for load in loads), None)

    def _finding(self, use: UndefinedUse, source: _Load | _Unset, entry: int) -> Finding:
        origin = self._origin(source, entry, use.line, int(use.threads[0]))
        first, *rest = origin.sentences
        if origin.line and origin.line != use.line:
            first = f"{first.removesuffix('.')}, read on line {origin.line}."
        severity: Severity = "warning" if use.sink == "printf" else "error"
        related = other_lines(use.line, [origin.line, *origin.related])
        return Finding(
            "uninitialized-read", severity, use.line, "\n".join([_HEADLINES[use.sink], first, *rest]), related
        )

    def _origin(self, source: _Load | _Unset, entry: int, used_on: int | None, thread: int) -> UndefinedSource:
        launch = self._launch
        if isinstance(source, _Unset):
            return self._variable(source, used_on, launch.grid.who(thread))
        access = source.access
        region, offset = (None, 0) if access.space == "local" else locate(launch, access, entry)
        stored = self._stored_in(region)
        if stored and (region is None or offset in stored.span):
            return replace(stored, span=range(0))
        history, related = self._history(access, entry)
        sentences = f"The value comes from {place(launch, access, entry)}.", *history
        return UndefinedSource(
            access.line, sentences, other_lines(access.line, related), launch.grid.who(int(access.threads[entry]))
        )

    def _variable(self, unset: _Unset, used_on: int | None, who: str) -> UndefinedSource:
        module, reader = self._launch.kernel.module, unset.reader
        line = (reader and reader.line) or used_on
        found = []
        if reader and module.tree.source:
            found = unset_locals(module.tree.source, reader.instruction.line, unset.is_float)
        subject = " or ".join(f"`{each.name}`" for each in found) or "a local variable"
        declared = [module.line_of(each.line) for each in found]
        born = f"It is declared{on_line(declared[0])} without a value, and is" if len(found) == 1 else "It is"
        sentences = f"The value comes from {subject}.", f"{born} used before anything is assigned to it."
        return UndefinedSource(line, sentences, other_lines(line, declared), who)

    def _history(self, access: Access, entry: int) -> tuple[list[str], list[int | None]]:
        region = None if access.space == "local" else locate(self._launch, access, entry)[0]
        if not isinstance(region, Allocation):
            return [f"{access.space.capitalize()} memory starts with whatever was there before, not with zeros."], []
        name = title(self._launch.names, region)
        born = f"{name} was allocated{on_line(region.line)}, and " if region.line and name.startswith("`") else ""
        lines = [sentence(f"{born}nothing has given these bytes a value")]
        if len(region.copies) != 1:
            return lines, [region.line]
        (((_, nbytes), line),) = region.copies.items()
        if line and nbytes < region.nbytes:
            lines.append(f"The copy{on_line(line)} filled {nbytes:,} of its {counted(region.nbytes, 'byte')}.")
        return lines, [region.line, line]

    def _report_shuffle(self, shuffle: _Shuffle, entry: int, used_on: int | None) -> None:
        arrival, grid = shuffle.arrival, self._launch.grid
        if left_out_key(arrival.line) in self._launch.report:
            return  # the lane that it asked for may well be there: the fault is its own absence from the mask
        thread, lane = int(arrival.threads[entry]), int(shuffle.lanes[entry])
        reason = "which did not take part"
        if thread % grid.stride // WARP * WARP + lane >= grid.block_size:
            reason = f"which does not exist in a block of {counted(grid.block_size, 'thread')}"
        message = (
            "a shuffle reads from a lane that is not there\n"
            f"Lane {thread % WARP} asks for the value of lane {lane}, {reason}.\n"
            f"What it gets is undefined, and the kernel goes on to use it{on_line(used_on)}."
        )
        finding = Finding("warp-mask", "error", arrival.line, message, other_lines(arrival.line, [used_on]))
        self._launch.report.add(("absent", arrival.line), np.roll(arrival.threads, -entry), lambda: finding)


def _first_reader(flow: Flow, unset: set[str], sites: set[Site]) -> _Unset:
    """A copy between registers has no line of its own, so the first instruction that does more is taken."""
    names = set(unset)
    for site in filter(sites.__contains__, flow.sites):
        if read := [name for name in flow.reads[site] if name in names]:
            if site.instruction.opcode not in ("mov", "selp"):
                return _Unset(site, flow.function.registers[read[0]].startswith("f"))
            names.update(flow.writes[site])
    return _Unset()
