"""The checkers: observers that add findings to a launch's report."""

from cuda_clinic.emulator.checkers.convergence import Convergence
from cuda_clinic.emulator.checkers.definedness import Definedness
from cuda_clinic.emulator.checkers.endless import EndlessLoops
from cuda_clinic.emulator.checkers.nonfinite import NonFiniteResults
from cuda_clinic.emulator.checkers.ordering import Ordering
from cuda_clinic.emulator.checkers.pointers import Pointers
from cuda_clinic.emulator.checkers.provenance import Provenance
from cuda_clinic.emulator.checkers.races import Races
from cuda_clinic.emulator.checkers.unfinished import UnfinishedCopies
from cuda_clinic.emulator.events import Observer
from cuda_clinic.emulator.launch import Launch


def all_checkers(launch: Launch, footprint: Observer) -> list[Observer]:
    """Each event goes to them in this order, so a checker comes after those that it consults."""
    ordering, provenance = Ordering(launch.grid), Provenance(launch)
    return [
        footprint,
        ordering,
        provenance,
        Races(launch, ordering),
        Convergence(launch),
        Definedness(launch),
        Pointers(launch, provenance),
        NonFiniteResults(launch),
        EndlessLoops(launch),
        *([UnfinishedCopies(launch)] if launch.kernel.copies_asynchronously else []),
    ]
