"""Words for the memory that an access reached."""

from cuda_clinic.emulator.events import Access
from cuda_clinic.emulator.kernel import RESERVED_SHARED
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import element
from cuda_clinic.emulator.storage import Region
from cuda_clinic.emulator.streams import Action

PAST: dict[Action, str] = {"read": "read", "write": "wrote", "atomic": "updated"}


def locate(launch: Launch, access: Access, entry: int) -> tuple[Region, int]:
    """The region that one thread of an access reached, and the offset in it."""
    offset = access.offsets.item(entry if len(access.offsets) > 1 else 0)
    if access.space == "shared":
        offset %= launch.shared_stride
    region = access.region
    if region is None:
        region = next(each for each in launch.memory.live.values() if 0 <= offset - each.offset < each.nbytes)
    return region, offset - region.offset


def shared_element(region: Region, offset: int, width: int) -> str:
    """PTX keeps no types for shared arrays, so the access's own width is taken for the element's."""
    if region.nbytes == width and offset == 0:
        return f"`{region.name}`"
    if offset % width or width > 8:
        return f"byte {offset:,} of `{region.name}`"
    return f"element {offset // width:,} of `{region.name}`"


def place(launch: Launch, access: Access, entry: int) -> str:
    """What one thread of an access reached, such as `x[3]`."""
    if access.space == "local":
        return "a local variable"
    region, offset = locate(launch, access, entry)
    if isinstance(region, Allocation):
        return element(launch.names, region, offset, access.request.width)
    return f"{shared_element(region, offset, access.request.width)} in shared memory"


def is_reserved(access: Access) -> bool:
    """Whether it is to the shared memory in which cooperative groups build the barrier of a tile of several warps."""
    return access.space == "shared" and access.region is not None and access.region.name == RESERVED_SHARED.name
