"""Whether a launch's blocks may run on several cores without its result depending on how many.

They may if the code shows that a block reads only what no other writes, and that its atomics give it nothing back.
Those atomics are then applied afterwards, in the order of the blocks. Any other launch runs on one core.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.idioms import reads_memory
from cuda_clinic.emulator.flow.values import Flow, address_of, names_in
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation

_ELSEWHERE = ("param", "local", "shared", "const")
_NEAR = 128  # bytes; a race over so short a distance shows in any two adjacent blocks


@dataclass(frozen=True)
class _Access:
    flow: Flow
    site: Site

    def is_beside(self, other: "_Access") -> bool:
        """Whether the two lie a short, fixed distance apart, as the fields of one element do."""
        ours, theirs = address_of(self.site.instruction), address_of(other.site.instruction)
        assert ours and theirs
        return self.flow is other.flow and ours.base == theirs.base and abs(ours.offset - theirs.offset) <= _NEAR

    def is_placed_by_block(self) -> bool:
        """Whether the address comes from the block's number, and from nothing in memory."""
        _, sites = self.flow.sources(names_in(address_of(self.site.instruction)))
        instructions = [site.instruction for site in sites]
        specials = (
            each for instruction in instructions for each in instruction.operands if isinstance(each, ptx.Special)
        )
        from_data = any(reads_memory(each) or each.opcode == "call" for each in instructions)
        return not from_data and any(each.name.startswith("%ctaid") for each in specials)


def blocks_are_independent(launch: Launch) -> bool:
    by_allocation: dict[Allocation, list[_Access]] = defaultdict(list)
    for access in _accesses(launch):
        targets = _targets(launch, access)
        if targets is None:
            return False
        for allocation in targets:
            by_allocation[allocation].append(access)
    return all(map(_share_nothing, by_allocation.values()))


def _accesses(launch: Launch) -> Iterator[_Access]:
    """Those that may reach global memory."""
    module = launch.kernel.module
    for flow in (module.flow(name) for name in module.tree.functions if name in launch.kernel.mentions):
        for site in flow.sites:
            instruction = site.instruction
            elsewhere = any(each.startswith(_ELSEWHERE) for each in instruction.modifiers)
            if instruction.opcode in ("ld", "ldu", "st", "atom", "red") and not elsewhere:
                yield _Access(flow, site)


def _targets(launch: Launch, access: _Access) -> set[Allocation] | None:
    """None when the code does not show where the pointer comes from."""
    module, flow = launch.kernel.module, access.flow
    names, loads = flow.pointer_sources(access.site)
    found = {module.variables.get(name) for name in names}
    for load in loads:
        place = flow.parameter_read(load)
        if place is None or place[0] not in launch.arguments:
            return None
        for start in range(place[1], place[1] + 8 * len(flow.writes[load]), 8):
            address = int.from_bytes(launch.arguments[place[0]].data[start : start + 8], "little")
            found.add(launch.memory.nearest(address))
    targets = {each for each in found if each}
    on_chip = any(name in module.shared or name in flow.function.variables for name in names)
    return targets if targets or on_chip else None


def _share_nothing(accesses: list[_Access]) -> bool:
    """For the accesses to one allocation."""
    atomics = [each for each in accesses if each.site.instruction.opcode in ("atom", "red")]
    stores = [each for each in accesses if each.site.instruction.opcode == "st"]
    if atomics:
        answered = any(
            each.flow.is_used(each.site) or {"cas", "exch"} & {*each.site.instruction.modifiers} for each in atomics
        )
        return len(atomics) == len(accesses) and not answered
    own = all(any(map(each.is_beside, stores)) for each in accesses)
    return not stores or (own and all(each.is_placed_by_block() for each in stores))
