"""What happened to each element of a buffer in one launch, and which threads did it."""

import math
from enum import IntEnum

import numpy as np

from cuda_clinic.display import safe
from cuda_clinic.display.pictures.memory_scene import block_name
from cuda_clinic.trace import Block, Dim3, Launch, Touches, Trace


class State(IntEnum):
    """What happened to one element."""

    BLANK = 0  # no element here
    DONE = 1
    REPEATED = 2
    MISSED = 3
    OVERRUN = 4


def is_well_formed(touches: Touches) -> bool:
    """Whether the arrays are what they should be. They come from a worker, which may have sent anything."""
    arrays = (touches.writes, touches.reads, touches.first_writer, touches.last_writer, touches.first_reader)
    alike = all(array.ndim == 1 and array.dtype.kind in "iu" and array.size == touches.writes.size for array in arrays)
    return alike and touches.writes.size > 0 and 0 <= touches.length <= safe.LARGEST


def is_output(touches: Touches) -> bool:
    return bool(touches.writes.any())


def states(touches: Touches) -> np.ndarray:
    """Of the writes; or of the reads, for a buffer that the launch did not write."""
    result = np.full(touches.writes.size, State.MISSED, np.uint8)
    result[(touches.writes if is_output(touches) else touches.reads) > 0] = State.DONE
    result[touches.writes > 1] = State.REPEATED
    past = slice(min(touches.length, result.size), None)
    result[past] = np.where((touches.writes[past] > 0) | (touches.reads[past] > 0), State.OVERRUN, State.BLANK)
    return result


def is_overrun(touches: Touches) -> bool:
    past = slice(min(touches.length, touches.writes.size), None)
    return touches.underruns > 0 or bool(touches.writes[past].any() or touches.reads[past].any())


def has_gaps(touches: Touches) -> bool:
    return is_output(touches) and not touches.writes[: min(touches.length, touches.writes.size)].all()


def has_several_writers(touches: Touches) -> bool:
    """Whether two threads stored to one element. One thread that stores twice is ordinary."""
    return bool(((touches.writes > 1) & (touches.first_writer != touches.last_writer)).any())


def thread_maps(trace: Trace) -> list[tuple[int, Touches]]:
    """Each buffer that a launch touched, with the index of the launch's step. The most suspect come first."""
    found = [
        (index, touches)
        for index, step in enumerate(trace.steps)
        for touches in (step.launch.touches if step.launch else ())
        if is_well_formed(touches)
    ]
    tests = (is_overrun, has_gaps, has_several_writers, is_output)
    return sorted(found, key=lambda pair: [not test(pair[1]) for test in tests])


def block_of(trace: Trace, touches: Touches) -> Block | None:
    return next((block for block in trace.blocks if block.id == touches.block), None)


def shape_of(trace: Trace, touches: Touches) -> tuple[int, ...]:
    """The array's shape, if the kernel's elements are the array's; otherwise one dimension."""
    block = block_of(trace, touches)
    shape = block.shape if block and len(block.shape) <= 8 else ()
    return shape if shape and min(shape) > 0 and math.prod(shape) == touches.length else (touches.length,)


def _coordinates(number: int, extents: tuple[int, ...]) -> list[int]:
    """The first varies fastest."""
    found = []
    for extent in extents[:-1]:
        number, coordinate = divmod(number, safe.bounded(extent, 1))
        found.append(coordinate)
    return [*found, number]


def _position(number: int, extents: Dim3) -> str:
    rank = 3 if extents[2] > 1 else 2 if extents[1] > 1 else 1
    return str(number) if rank == 1 else str(tuple(_coordinates(number, extents[:rank])))


def thread_name(launch: Launch | None, number: int) -> str:
    if launch is None or number < 0:
        return "an unknown thread"
    block, thread = divmod(number, safe.bounded(math.prod(launch.block), 1))
    return f"thread {_position(thread, launch.block)} of block {_position(block, launch.grid)}"


def launch_at(trace: Trace, step: int) -> Launch | None:
    return trace.steps[step].launch if 0 <= step < len(trace.steps) else None


def _element_name(trace: Trace, touches: Touches, element: int) -> str:
    name = block_name(block_of(trace, touches))
    if element >= touches.length:
        return f"`{name}[{element}]`, past the end,"
    return f"`{name}{_coordinates(element, shape_of(trace, touches)[::-1])[::-1]}`"


def touched_by(trace: Trace, step: int, touches: Touches, element: int) -> str:
    """A sentence that names the threads that wrote and read one element."""
    if not is_well_formed(touches) or not 0 <= element < touches.writes.size:
        return f"Element {safe.number(element)} was not recorded."
    launch = launch_at(trace, step)
    first, last, reader = (
        thread_name(launch, int(threads[element]))
        for threads in (touches.first_writer, touches.last_writer, touches.first_reader)
    )
    writes, reads = int(touches.writes[element]), int(touches.reads[element])
    if writes <= 0 and reads <= 0:
        return f"{_element_name(trace, touches, element)} was neither written nor read."
    written = f"written by {first}" if writes > 0 else "never written"
    if writes > 1:
        order = f"first and last by {first}" if first == last else f"first by {first} and last by {last}"
        written = f"written {writes:,} times, {order}"
    read = f"read {reads:,} times, first by {reader}" if reads > 1 else f"read by {reader}"
    return f"{_element_name(trace, touches, element)} was {written}." + (f" It was {read}." if reads > 0 else "")
