"""What a program did with memory, as the emulator saw it. Pictures and exercise rules are made from this."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cuda_clinic.counts import KernelCounts
from cuda_clinic.steps import Choice, Stepping

Space = Literal["host", "device", "managed", "pinned"]
Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Block:
    """One allocation, or a host array that was copied or pointed to."""

    id: int
    space: Space
    name: str  # the student's own expression for it, such as "d_image" or "planes[2]"; empty if it has none
    address: int
    nbytes: int
    line: int | None = None  # where it was allocated
    dtype: str = ""  # empty for raw bytes
    shape: tuple[int, ...] = ()
    leaked: bool = False


@dataclass(frozen=True)
class Pointer:
    """One arrow, or `count` arrows that share their source, field, target and state."""

    source: int | None  # the block that holds the pointer; None for a kernel argument
    label: str  # the parameter or field, such as "mat" or "neighbours"; empty for a plain table of pointers
    target: int | None  # the block that it points into; None when it points at nothing known
    address: int  # one example
    count: int = 1
    fault: str = ""  # the kind of finding that following it gives, such as "host-pointer"; empty when it is sound


@dataclass(frozen=True)
class Touches:
    """Which threads of one launch read and wrote each element of one block.

    The arrays have one entry for each element, then one for each element past the end that was touched. Threads
    are numbered through the whole grid (block number times block size plus thread number, x fastest); -1 is none.
    """

    block: int
    itemsize: int
    length: int  # elements inside the block: entries from here on are overruns
    writes: np.ndarray  # how many stores reached each element; atomics count once
    reads: np.ndarray
    first_writer: np.ndarray
    last_writer: np.ndarray
    first_reader: np.ndarray
    underruns: int = 0  # accesses before the start
    complete: bool = True  # False when the block was too large and only its start is recorded


@dataclass(frozen=True)
class Launch:
    """One kernel launch."""

    kernel: str
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0  # static and dynamic together
    stream: int = 0  # 0 is the default stream
    ran: bool = True  # False when the launch was refused
    touches: tuple[Touches, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How many thread blocks were launched, and how many had every check."""

    blocks: int = 0
    checked: int = 0
    unfinished: int = 0  # the unchecked blocks of launches that were stopped; in all others every address was checked

    @property
    def is_sampled(self) -> bool:
        return self.checked + self.unfinished < self.blocks

    @classmethod
    def whole(cls, blocks: int) -> "Coverage":
        return cls(blocks, blocks)

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.blocks + other.blocks, self.checked + other.checked, self.unfinished + other.unfinished)


@dataclass(frozen=True)
class Step:
    """One thing that the host asked for. `wait` is a call that blocks the host until the device has finished."""

    action: Literal["allocate", "copy", "launch", "free", "wait", "access"]
    line: int | None
    block: int | None = None  # what was allocated, freed or copied to
    source: int | None = None  # what was copied from
    nbytes: int = 0
    launch: Launch | None = None
    # For a copy, the pointers now inside `block`. For a launch, its arguments and the pointers in what they reach.
    # For an access, all that the host's arrays hold at that moment.
    pointers: tuple[Pointer, ...] = ()
    failed: bool = False
    gpu: int = 0  # of an allocation or a launch


@dataclass(frozen=True)
class Probes:
    """What a job asks the emulator to record, beyond its usual trace."""

    counts: bool = False  # fills `Trace.profile`
    steps: Choice | None = None  # fills `Trace.stepping`, and ends the program at the chosen launch
    pictures: bool = True  # without, the trace has no blocks, copies, pointers or touches, and costs far less


NO_PROBES = Probes()


@dataclass(frozen=True)
class Trace:
    """The steps of a run in order, and every block that they mention."""

    blocks: tuple[Block, ...] = ()
    steps: tuple[Step, ...] = ()
    omitted_steps: int = 0  # a very long run keeps only its start and the steps that failed
    coverage: Coverage = Coverage()
    timed: bool = False  # the program measured how long the device took
    profile: tuple[KernelCounts, ...] | None = None  # None unless the job asked for counts
    stepping: Stepping | None = None

    @property
    def launches(self) -> list[Launch]:
        """The launches that ran."""
        return [step.launch for step in self.steps if step.launch and step.launch.ran]


@dataclass(frozen=True)
class Buffer:
    """An allocation or an argument, as one launch found it and left it. Each row has an entry for each byte."""

    key: str  # the same for this buffer in another call of the answer
    name: str  # for messages
    rows: np.ndarray  # the four below, as one array of bytes, which is quicker to send

    before = property(lambda self: self.rows[0])
    after = property(lambda self: self.rows[1])
    read = property(lambda self: self.rows[2].view(bool))  # bytes that hold addresses do not count
    written = property(lambda self: self.rows[3].view(bool))


@dataclass(frozen=True)
class Effect:
    """What one launch read and wrote. The judge asks for these, to prove that an answer's kernels did the work."""

    launch: str  # stands for the kernel's code, grid and block, within one run
    buffers: tuple[Buffer, ...]


@dataclass(frozen=True)
class Replacement:
    """Bytes to put into a buffer just before a call's launch, which is counted from 0, or just after it."""

    launch: int
    key: str
    offsets: np.ndarray
    data: np.ndarray
    is_after: bool = False
