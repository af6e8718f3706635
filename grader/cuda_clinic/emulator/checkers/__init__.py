"""The checkers. They observe a launch and add to its report; they never change what it computes."""

import numpy as np

from cuda_clinic.emulator.checkers.convergence import Convergence
from cuda_clinic.emulator.checkers.definedness import Definedness
from cuda_clinic.emulator.checkers.footprint import Footprint
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.pointers import Pointers
from cuda_clinic.emulator.checkers.provenance import Provenance
from cuda_clinic.emulator.checkers.races import Races
from cuda_clinic.emulator.execute.launch import Launch
from cuda_clinic.emulator.execute.observer import Access, Arrival, Observer
from cuda_clinic.emulator.execute.wave import Wave
from cuda_clinic.emulator.kernel import RESERVED_SHARED
from cuda_clinic.emulator.memory import Allocation


class Checkers(Observer):
    """Passes each event to the checkers that need it."""

    def __init__(self, launch: Launch) -> None:
        self.footprint = Footprint(launch)
        self._ordering = Ordering(launch.grid)
        self._races = Races(launch, self._ordering)
        self._convergence = convergence = Convergence(launch)
        provenance, definedness = Provenance(launch), Definedness(launch)
        pointers = Pointers(launch, provenance, self.footprint)
        # An event with one listener goes straight to it.
        vars(self).update(
            strayed=pointers.strayed,
            misaligned=pointers.misaligned,
            loaded_pointers=provenance.loaded,
            loaded_undefined=definedness.loaded,
            storing_undefined=definedness.storing,
            used_undefined=definedness.used,
            shuffled_from_absent=definedness.shuffled,
            fenced=self._ordering.fence,
            acquired=self._ordering.acquire,
            synced_warp=self._ordering.sync_warp,
            stuck_at_barrier=convergence.stuck,
            met_in_warp=convergence.met_in_warp,
            left_out_of_mask=convergence.left_out_of_mask,
        )

    def wave_started(self, wave: Wave) -> None:
        self._ordering.start(wave)
        self._races.start(wave)
        self._convergence.start(wave)

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        if access.space == "local":
            return
        if access.space == "global":
            self.footprint.add(access)
        elif access.region and access.region.name == RESERVED_SHARED.name:
            # Cooperative groups build the barrier of a tile of several warps here, by means of their own.
            self._ordering.fence(access.threads, whole_device=False)
            return
        self._races.check(access, values)
        if access.group.wave.has_waiters:
            self._convergence.touched(access)

    def freeing(self, allocation: Allocation) -> None:
        self.footprint.flush()
        self._races.forget(allocation)

    def passed_barrier(self, arrivals: list[Arrival], everyone: bool) -> None:
        self._convergence.passed_barrier(arrivals)
        self._ordering.pass_barrier(arrivals, everyone)
        if everyone:
            self._races.all_ordered()
