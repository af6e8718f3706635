"""Barriers and warp-wide instructions that some threads skip.

An early return and a skipped barrier compile to the same code. They differ in what the missing threads do: it is an
error if they use memory while the others wait, or stop at another barrier.
"""

import numpy as np

from cuda_clinic.emulator.checkers.places import is_reserved
from cuda_clinic.emulator.events import Access, Arrival, Observer
from cuda_clinic.emulator.grid import ResidentBlocks
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.naming import counted, on_line, sentence
from cuda_clinic.findings import Finding, Kind, Severity, other_lines

_BARRIER_RULE = "Every thread of a block must reach the same barrier."
_MASK_RULE = "Every lane that the mask names must run the instruction, with that same mask."
_LEFT_OUT = "a thread runs a warp-wide instruction whose mask leaves it out"


def left_out_key(line: int | None) -> tuple[Kind, int | None, str]:
    """The report's key for threads that ran the instruction on a line without being in its mask."""
    return "warp-mask", line, _LEFT_OUT


class Convergence(Observer):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._grid = launch.grid

    def wave_started(self, blocks: range) -> None:
        self._wave = wave = ResidentBlocks(self._grid, blocks)
        self._touched_at: np.ndarray | None = None  # for each thread, its latest access while others were waiting
        self._touched_on = np.zeros(0, np.int32)
        self._whole_when = wave.alive_count  # the count at which every block was last seen to be whole or gone

    def exited(self, threads: np.ndarray) -> None:
        self._wave.retire(threads)

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        if not access.others_wait or access.space == "local" or is_reserved(access):
            return
        site = access.request.site
        # The compiler merges a store before an early return with one after the barrier, and gives it no line.
        if site.line and not site.instruction.own_line:
            return
        if self._touched_at is None:
            self._touched_at = np.full(self._wave.alive.size, -1)
            self._touched_on = np.zeros(self._wave.alive.size, np.int32)
        places = access.threads - self._wave.first
        self._touched_at[places] = access.time
        self._touched_on[places] = access.line or 0

    def passed_barrier(self, arrivals: list[Arrival], everyone: bool) -> None:
        whole_block = [arrival for arrival in arrivals if _is_for_whole_block(arrival)]
        if len(whole_block) > 1:
            self._check_same_barrier([arrival for arrival in whole_block if _is_aligned(arrival)])
        if self._wave.alive_count == self._whole_when:
            return
        alive = self._wave.alive[:, : self._grid.block_size]
        if (alive.all(axis=1) == alive.any(axis=1)).all():
            self._whole_when = self._wave.alive_count
            return
        for arrival in whole_block:
            gone = np.zeros_like(self._wave.alive)
            gone[:, : self._grid.block_size] = ~alive & self._blocks(arrival)[:, None]
            self._check_exited(arrival, gone.ravel().nonzero()[0])

    def _blocks(self, arrival: Arrival) -> np.ndarray:
        return np.bincount(self._wave.block_of(arrival.threads), minlength=self._wave.blocks) > 0

    def _check_same_barrier(self, arrivals: list[Arrival]) -> None:
        lines = np.zeros(self._wave.blocks, np.int64)
        for arrival in sorted(arrivals, key=lambda each: each.time):
            blocks = self._wave.block_of(arrival.threads)
            apart = (lines[blocks] != 0) & (lines[blocks] != (arrival.line or 0))
            if arrival.line and apart.any():
                first, threads = int(lines[blocks[apart][0]]), arrival.threads[apart]
                story = f"{self._grid.who(int(threads[0]))} skips it and waits at the one on line {arrival.line}"
                text = ["threads of one block wait at different barriers", sentence(story), _BARRIER_RULE]
                self._add("barrier-divergence", "error", first, threads, text, arrival.line)
            lines[blocks[~apart]] = arrival.line or 0

    def _check_exited(self, arrival: Arrival, places: np.ndarray) -> None:
        culprits, line = self._went_on(arrival, places)
        if len(culprits):
            story = f"{self._grid.who(int(culprits[0]))} goes past it and uses memory{on_line(line)} while others wait"
            text = ["only some threads of a block reach this barrier", sentence(story), _BARRIER_RULE]
            self._add("barrier-divergence", "error", arrival.line, culprits, text, line)
        elif len(places):
            text = [
                "some threads of a block exit without reaching this barrier",
                "They use no memory after that, and today's GPUs do not wait for threads that have exited.",
            ]
            self._add("barrier-divergence", "warning", arrival.line, places + self._wave.first, text)

    def _went_on(self, arrival: Arrival, places: np.ndarray) -> tuple[np.ndarray, int | None]:
        """Those of some threads that used memory after the arrival, and the line where the first did."""
        if self._touched_at is None:
            return places[:0], None
        places = places[self._touched_at[places] > arrival.time]
        return places + self._wave.first, (int(self._touched_on[places[0]]) or None) if len(places) else None

    def stuck_at_barrier(self, arrivals: list[Arrival]) -> None:
        text = ["a barrier waits for ever", "The threads that it counts on are waiting at other barriers."]
        self._add("barrier-divergence", "error", arrivals[0].line, arrivals[0].threads, text, arrivals[-1].line)

    def stuck_at_mbarrier(self, arrival: Arrival, expected: int, arrived: int, missing_bytes: int) -> None:
        story = f"It expects {counted(expected, 'arrival')} in each phase, and gets only {arrived:,}."
        rule = "A barrier's count must match the threads that arrive. One that exits is still waited for."
        if arrived >= expected:
            side = "more" if missing_bytes > 0 else "fewer"
            story = f"It waits for {counted(abs(missing_bytes), 'byte')} {side} than were copied."
            rule = "The bytes that a barrier is told to expect must match those of its copies."
        self._add(
            "barrier-divergence", "error", arrival.line, arrival.threads, ["a barrier waits for ever", story, rule]
        )

    def met_in_warp(self, arrival: Arrival, missing: np.ndarray | None) -> None:
        wave = self._wave
        if missing is None or (self._touched_at is None and wave.alive_count == len(arrival.threads)):
            return
        wanted = np.zeros(wave.alive.size // WARP, "<u4")
        np.bitwise_or.at(wanted, (arrival.threads - wave.first) >> 5, missing)
        places = np.unpackbits(wanted.view(np.uint8), bitorder="little").nonzero()[0]
        culprits, line = places[wave.alive.ravel()[places]] + wave.first, None
        doing = "is waiting somewhere else, or with another mask"
        if not len(culprits):
            culprits, line = self._went_on(arrival, places)
            doing = f"goes past it and uses memory{on_line(line)}"
        if len(culprits):
            story = f"The mask names lane {culprits[0] % WARP}, but {self._grid.who(int(culprits[0]))} {doing}."
            text = ["the mask names lanes that do not run this instruction", story, _MASK_RULE]
            self._add("warp-mask", "error", arrival.line, culprits, text, line)

    def left_out_of_mask(self, arrival: Arrival, masks: np.ndarray) -> None:
        text = [
            _LEFT_OUT,
            f"The mask is 0x{int(masks[0]):08x}, and the thread is lane {arrival.threads[0] % WARP}.",
            "A mask must name every lane that runs the instruction.",
        ]
        self._add("warp-mask", "error", arrival.line, arrival.threads, text)

    def _add(
        self,
        kind: Kind,
        severity: Severity,
        line: int | None,
        threads: np.ndarray,
        text: list[str],
        other: int | None = None,
    ) -> None:
        finding = Finding(kind, severity, line, "\n".join(text), other_lines(line, [other]))
        self._launch.report.add((kind, line, text[0]), threads, lambda: finding)


def _is_for_whole_block(arrival: Arrival) -> bool:
    """Whether the barrier has no count of threads."""
    instruction = arrival.site.instruction
    return len(instruction.operands) == (3 if "red" in instruction.modifiers else 1)


def _is_aligned(arrival: Arrival) -> bool:
    """Whether the instruction promises that all threads run this very one, as __syncthreads does."""
    instruction = arrival.site.instruction
    return instruction.opcode == "bar" or "aligned" in instruction.modifiers
