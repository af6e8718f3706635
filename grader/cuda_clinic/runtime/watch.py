"""Record what each launch of one call reads and writes, so that the judge can tell who did the work."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cuda_clinic.emulator.addresses import GPU_PAGE, host_ranges
from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.device import Device
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import source_name, title
from cuda_clinic.trace import Buffer, Effect, Launch, Replacement

_MOST_BYTES = 4 << 20  # of live memory at a launch, and of all the buffers that are recorded
_MOST_LAUNCHES = 500
_ADDRESS_SIZED = 1 << 24, 1 << 48  # an address, or the distance between two
_ADDRESSES_TRIED = 16


class Watch:
    """`effects` becomes None when the call is too large to record. `replacements` are made around launches."""

    def __init__(self, device: Device, replacements: Sequence[Replacement] = ()) -> None:
        self.effects: list[Effect] | None = []
        self._device, self._replacements = device, replacements
        self._older = set(device.memory.live.values())
        self._keys: dict[Allocation, str] = {}
        self._counts: Counter[str] = Counter()
        self._before: dict[Allocation, np.ndarray] = {}
        self._codes: dict[Kernel, int] = {}
        self._recorded = 0

    def before_launch(self, arguments: Sequence[Argument]) -> Sequence[Argument]:
        """Returns the arguments to launch with."""
        memory = self._device.memory
        if (
            self.effects is None
            or len(self.effects) >= _MOST_LAUNCHES
            or max(memory.used, self._recorded) > _MOST_BYTES
        ):
            self.effects = None
            return arguments
        contents = {self._key(each): each.data for each in reversed(memory.live.values())}
        passed = {
            _argument_key(place): np.frombuffer(each.data, np.uint8).copy() for place, each in enumerate(arguments)
        }
        self._replace(contents | passed, len(self.effects), is_after=False)
        self._before = {each: each.data.copy() for each in memory.live.values()}
        return [replace(each, data=data.tobytes()) for each, data in zip(arguments, passed.values(), strict=True)]

    def _replace(self, contents: dict[str, np.ndarray], launch: int, is_after: bool) -> None:
        for change in self._replacements:
            data = contents.get(change.key)
            if (
                (change.launch, change.is_after) == (launch, is_after)
                and data is not None
                and change.offsets.max() < data.size
            ):
                data[change.offsets] = change.data

    def _key(self, allocation: Allocation) -> str:
        """A name that the same allocation gets in another call, whatever earlier calls left behind."""
        if allocation not in self._keys:
            is_variable = allocation.origin in ("global", "constant")
            kind = allocation.name if is_variable else f"line {allocation.line}, {allocation in self._older}"
            self._counts[kind] += 1
            self._keys[allocation] = f"{kind}, {self._counts[kind]}"
        return self._keys[allocation]

    def after_launch(self, kernel: Kernel, launch: Launch, arguments: Sequence[Argument]) -> None:
        if self.effects is None:
            return
        buffers = [*self._allocations(kernel, arguments), *self._arguments(kernel, arguments)]
        self._recorded += sum(buffer.before.size for buffer in buffers)
        if kernel not in self._codes:  # a program can also hand values to a kernel by writing them into its source
            self._codes[kernel] = hash(tuple((each.opcode, *each.operands) for each in kernel.instructions))
        self._replace({self._keys[each]: each.data for each in self._before}, len(self.effects), is_after=True)
        self.effects.append(Effect(f"{self._codes[kernel]} {launch.grid} {launch.block}", tuple(buffers)))

    def _allocations(self, kernel: Kernel, arguments: Sequence[Argument]) -> list[Buffer]:
        """Those that the launch touched or was given. Another input may make it touch one that this one did not."""
        given = {self._device.memory.find(int.from_bytes(each.data[:8], "little")) for each in arguments}
        constants = {each for each in kernel.module.variables.values() if each.origin == "constant"}
        read = {each: np.full(each.nbytes, each in constants) for each in self._before if not each.freed}
        written = {each: each.data != self._before[each] for each in read}  # also where no block was checked in full
        for use in self._device.last_uses:
            for action, marks in (("read", read), ("write", written)):
                if use.allocation in marks and use.action in (action, "atomic"):
                    marks[use.allocation][use.start : use.stop] |= True if use.mask is None else use.mask
        for each in read:
            read[each] &= each.origin != "kernel"  # only kernels fill what a kernel has allocated
        return [
            Buffer(
                self._keys[each],
                title(self._device.names, each),
                np.stack(
                    [self._before[each], each.data, read[each] & ~self._addresses_in(self._before[each]), written[each]]
                ),
            )
            for each in read
            if each in given or read[each].any() or written[each].any()
        ]

    def _arguments(self, kernel: Kernel, arguments: Sequence[Argument]) -> list[Buffer]:
        buffers = []
        for place, argument in enumerate(arguments):
            data = np.frombuffer(argument.data, np.uint8)
            read = ~_address_sized(data)
            if read.any():
                name = (
                    f"`{argument.name}`" if argument.name else f"argument {place + 1} of `{source_name(kernel.name)}`"
                )
                buffers.append(Buffer(_argument_key(place), name, np.stack([data, data, read, np.zeros_like(read)])))
        return buffers

    def _addresses_in(self, data: np.ndarray) -> np.ndarray:
        """The bytes that hold addresses. They differ from call to call, and say nothing about the inputs."""
        marks = _address_sized(data)
        words = data[marks].view(np.int64)[:_ADDRESSES_TRIED].tolist()
        # Two ordinary ints often read as some address in the vast reservation, but hardly ever as one that is in use.
        if any((near := self._device.memory.nearest(word)) and near.distance(word) < GPU_PAGE for word in words):
            return marks
        mapped = host_ranges() if words else []
        return marks & any(start <= word < end for word in words for start, end in mapped)


def _argument_key(place: int) -> str:
    return f"argument {place}"


def _address_sized(data: np.ndarray) -> np.ndarray:
    marks = np.zeros(data.size, bool)
    sizes = np.abs(data[: data.size // 8 * 8].view(np.int64))
    marks[: sizes.size * 8] = ((sizes >= _ADDRESS_SIZED[0]) & (sizes < _ADDRESS_SIZED[1])).repeat(8)
    return marks
