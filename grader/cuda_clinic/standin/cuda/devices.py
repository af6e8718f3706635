"""`cupy.cuda.Device`: the one device that there is, and what it says of itself."""

from typing import Any

from cuda_clinic.runtime import queries
from cuda_clinic.standin.boundary import as_integer, exposed
from cuda_clinic.standin.context import current


@exposed("cupy.cuda.Device", "cupy.cuda.device.Device")
class Device:
    def __init__(self, device: Any = None) -> None:
        self.id = 0 if device is None else as_integer(device)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"

    def __enter__(self) -> "Device":
        return self.use()

    def __exit__(self, *_: object) -> None:
        pass

    def use(self) -> "Device":
        queries.check_device(self.id)
        return self

    def synchronize(self) -> None:
        self.use()
        current().wait()

    @property
    def compute_capability(self) -> str:
        return str(current().architecture)

    @property
    def mem_info(self) -> tuple[int, int]:
        return queries.memory_info(current())

    @property
    def attributes(self) -> dict[str, int]:
        return queries.attributes(current())
