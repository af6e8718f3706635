"""Shared memory that is used while an asynchronous copy into it may still be running.

No barrier helps there: only a wait for the copy does. What happens before the copy starts, or after the wait, is an
ordinary race.
"""

import numpy as np

from cuda_clinic.emulator.checkers.places import place
from cuda_clinic.emulator.events import Access, Observer
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.naming import on_line, sentence
from cuda_clinic.emulator.streams import VERBS
from cuda_clinic.findings import Finding, other_lines

_SHIFT = 2  # copies move whole words of four bytes


class UnfinishedCopies(Observer):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def wave_started(self, blocks: range) -> None:
        # For each word of shared storage: the line of the copy that is filling it, 0 if that is unknown, or -1.
        self._lines = np.full((len(blocks) * self._launch.shared_stride) >> _SHIFT, -1, np.int32)

    def copy_started(self, target: Access) -> None:
        self._lines[_words(target)] = target.line or 0

    def copy_finished(self, target: Access, by_issuer: bool) -> None:
        self._lines[_words(target)] = -1

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        if access.space != "shared" or access.request.site.instruction.opcode == "cp":
            return
        lines = spread(self._lines[_words(access)].max(axis=1), len(access.threads))
        early = (lines >= 0).nonzero()[0]
        if len(early):
            copied_on = int(lines[early[0]]) or None
            key = "unfinished", access.line, copied_on
            self._launch.report.add(key, access.threads[early], lambda: self._finding(access, early[0], copied_on))

    def _finding(self, access: Access, entry: int, copied_on: int | None) -> Finding:
        who, verb = self._launch.grid.who(int(access.threads[entry])), VERBS[access.request.action]
        lines = [
            "shared memory is used before the asynchronous copy into it has finished",
            sentence(f"{who} {verb} {place(self._launch, access, entry)}{on_line(access.line)}"),
            f"Nothing has waited for the copy{on_line(copied_on)}, which fills it.",
            "`memcpy_async` only starts a copy, and `__syncthreads()` does not wait for it.",
        ]
        return Finding("race", "error", access.line, "\n".join(lines), other_lines(access.line, [copied_on]))


def _words(access: Access) -> np.ndarray:
    return (access.offsets >> _SHIFT)[:, None] + np.arange(max(access.request.width >> _SHIFT, 1))
