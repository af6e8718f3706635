"""memcpy and memset: what the runtime refuses, what it lets through in silence, and the findings for both."""

from functools import partial
from types import FrameType

from cuda_clinic.emulator.addresses import ALIGNMENT, round_up
from cuda_clinic.emulator.streams import Stream, Use
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import INVALID_VALUE, STATUS, CUDARuntimeError
from cuda_clinic.standin.places import Range, check_range
from cuda_clinic.standin.readback import Gap
from cuda_clinic.standin.records import without_padding
from cuda_clinic.standin.timeline import Delivery, Loan
from cuda_clinic.standin.tripwire import whole_pages

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT = range(5)
_SIDES = {
    HOST_TO_HOST: ("host", "host"),
    HOST_TO_DEVICE: ("host", "device"),
    DEVICE_TO_HOST: ("device", "host"),
    DEVICE_TO_DEVICE: ("device", "device"),
    DEFAULT: ("", ""),
}


def copy(target: int, source: int, nbytes: int, kind: int, stream: Stream, blocking: bool) -> None:
    """cudaMemcpy, or with `blocking` false cudaMemcpyAsync."""
    context = current()
    context.check()
    if kind not in _SIDES:
        raise CUDARuntimeError(STATUS["cudaErrorInvalidMemcpyDirection"])
    if not nbytes:
        return
    line, into, out_of = context.program.line(), Range.at(target, nbytes), Range.at(source, nbytes)
    if _is_dead_temporary(into, 0, "writes") or _is_dead_temporary(out_of, 1, "reads"):
        context.recorder.copied(target, source, nbytes, line, failed=True)
        return
    sound = _check_direction(into, out_of, kind) and (_check(into, "writes") & _check(out_of, "reads"))
    if not sound:
        context.recorder.copied(target, source, nbytes, line, failed=True)
        raise CUDARuntimeError(INVALID_VALUE)
    if room := min(into.room, out_of.room):
        _move(into, out_of, room, stream, line, blocking)
    context.recorder.copied(target, source, nbytes, line, failed=room < nbytes)


def fill(address: int, byte: int, nbytes: int, stream: Stream) -> None:
    """cudaMemset, which does not wait."""
    context = current()
    context.check()
    if not nbytes:
        return
    span = Range.at(address, nbytes)
    if span.pageable and not context.legacy:
        context.report("host-pointer", ["`memset` was given host memory", f"The address {span.whereabouts}."])
        raise CUDARuntimeError(INVALID_VALUE)
    if not _check(span, "writes", "`memset`"):
        raise CUDARuntimeError(INVALID_VALUE)
    if span.room:
        context.timeline.release(lambda each: each is span.allocation)
        context.device.fill(address, byte % 256, span.room, context.program.line(), stream)


def _is_dead_temporary(span: Range, position: int, verb: str) -> bool:
    temporary = span.pageable and not current().legacy and current().program.dead_temporary(position)
    if temporary:
        lines = [f"the copy {verb} a NumPy array that no longer exists"]
        lines.append(f"Nothing refers to `{temporary}` once its address has been taken, so NumPy frees it.")
        current().report("use-after-free", [*lines, "Keeping an array's address does not keep the array."])
    return bool(temporary)


def _check(span: Range, verb: str, actor: str = "the copy") -> bool:
    """Whether the runtime accepts a range. It cannot see the end of a host array, nor what a pool has done."""
    if check_range(span, actor, verb) or span.array:
        return True
    allocation = span.allocation
    if allocation is None or allocation.origin != "pool":
        return False
    return span.offset >= 0 and span.offset + span.nbytes <= round_up(allocation.nbytes, ALIGNMENT)


def _check_direction(into: Range, out_of: Range, kind: int) -> bool:
    """The runtime refuses ordinary host memory where it was promised the device's, and tolerates the reverse."""
    context = current()
    if context.legacy:
        return True
    sides = list(zip(("source", "destination"), (out_of, into), _SIDES[kind], strict=True))
    refused = any(side == "device" and span.pageable for _, span, side in sides)
    mislabelled = any(side == "host" and span.space == "device" for _, span, side in sides)
    if refused or mislabelled:
        lines = [f"The {role} {span.whereabouts}." for role, span, _ in sides]
        lines.append("The copy was told to go from the {} to the {}.".format(*_SIDES[kind]))
        if refused:
            context.report("host-pointer", ["the copy was given host memory where it needs the device's", *lines])
        else:
            headline = "the copy was given device memory where it expects the host's"
            context.report("device-pointer-on-host", [headline, *lines], "warning")
    return not refused


def _move(into: Range, out_of: Range, nbytes: int, stream: Stream, line: int | None, blocking: bool) -> None:
    context = current()
    target, source = into.allocation, out_of.allocation
    if not blocking and (out_of.space, into.space) == ("device", "pinned"):
        _move_later(into, out_of, nbytes, stream, line)
        return
    context.timeline.release(lambda each: each is source or each is target)
    # An asynchronous copy into ordinary host memory waits after all, and one within the device never does.
    waits = target is None or (blocking and not out_of.space == into.space == "device")
    if waits:
        context.wait(context.timeline.record(stream), traced=False)
    context.device.copy(into.address, out_of.address, nbytes, line, stream)
    if waits:
        context.wait(context.timeline.record(stream), traced=False)
    elif source and source.space == "pinned" and not source.freed:
        span = slice(out_of.offset, out_of.offset + nbytes)
        context.timeline.loans.append(
            Loan(source, span, source.data[span].copy(), context.timeline.record(stream), line)
        )
    if target and out_of.array:
        _describe_contents(into, out_of)
    elif source and not source.freed and into.space in ("host", "pinned"):
        _warn_of_gaps(into, out_of, nbytes, line)


def _move_later(into: Range, out_of: Range, nbytes: int, stream: Stream, line: int | None) -> None:
    context, target, source = current(), into.allocation, out_of.allocation
    assert target and source
    taken = [part.copy() for part in context.memory.bytes_at(out_of.address, nbytes)]
    uses = [Use(source, "read", out_of.offset, out_of.offset + nbytes)]
    uses.append(Use(target, "write", into.offset, into.offset + nbytes))
    context.device.streams.submit(stream, "the copy", line, uses)

    def deliver() -> None:
        for part, content in zip(context.memory.bytes_at(into.address, nbytes), taken, strict=True):
            part[:] = content

    if not source.freed:
        _warn_of_gaps(into, out_of, nbytes, line)
    ready = context.timeline.unawaited[line, into.title] = context.timeline.record(stream)
    pages = range(0) if context.legacy or target.freed else whole_pages(target, into.offset, nbytes)
    context.timeline.hold_back(Delivery(target, ready, deliver, pages, partial(_touched_early, line, into.title)))


def _touched_early(line: int | None, name: str, frame: FrameType | None) -> None:
    context = current()
    if frame is None or not context.program.owns(frame):
        return
    context.timeline.unawaited.pop((line, name), None)  # one finding for one missing wait
    lines = [
        "the host uses memory that an asynchronous copy is still filling",
        f"The copy into {name} only joins a queue, and the call returns at once.",
        f"Line {frame.f_lineno} uses that memory before the host has waited, so it may find the old contents.",
    ]
    context.report("stream-race", lines, line=line, related=(frame.f_lineno,))


def _describe_contents(into: Range, out_of: Range) -> None:
    """Raw bytes take on the dtype of the host array that fills them, for messages and pictures."""
    allocation, array = into.allocation, out_of.array
    assert allocation and array
    if array.dtype is None or into.offset or out_of.offset or allocation.freed:
        return
    whole = into.nbytes == allocation.nbytes == array.nbytes
    if allocation.dtype is None or (allocation.dtype.itemsize == 1 and array.dtype.names):
        allocation.dtype = array.dtype
        allocation.shape = array.shape if whole else (allocation.nbytes // array.dtype.itemsize,)
    if whole and allocation.origin == "runtime":
        current().uploaded[allocation] = array


def _warn_of_gaps(into: Range, out_of: Range, nbytes: int, line: int | None) -> None:
    context, source = current(), out_of.allocation
    assert source
    undefined = context.memory.bytes_at(out_of.address, nbytes)[1]
    if not undefined.any():
        return
    mask = without_padding(undefined, source.dtype, out_of.offset)
    dtype = into.array.dtype if into.array and into.array.dtype is not None else source.dtype
    mask = without_padding(mask, dtype, into.offset)
    if mask.any():
        itemsize = next((each.itemsize for each in (source.dtype, dtype) if each is not None), 1)
        gap = Gap.at(source, mask, out_of.offset + int(mask.argmax()), itemsize)
        owner = into.array.owner() if into.array and into.array.dtype is not None else None
        context.add(context.readback.copied(gap, line, context.memory.bytes_at(into.address, nbytes)[0], owner))
