"""Warns when a kernel that was given a view touches the memory between the view's elements."""

from collections.abc import Iterator, Sequence

import numpy as np

from cuda_clinic.emulator.arguments import Argument, View
from cuda_clinic.emulator.checkers.places import PAST
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import element
from cuda_clinic.emulator.streams import Use
from cuda_clinic.findings import Finding


def view_findings(launch: Launch, uses: Sequence[Use]) -> Iterator[Finding]:
    arguments = list(launch.arguments.values())
    for number, argument in enumerate(arguments, start=1):
        allocation = launch.memory.find(_address(argument)) if argument.view else None
        if allocation is None:
            continue
        # Other arguments may be other views of the same array, or the whole of it.
        siblings = [each for each in arguments if _address(each) in allocation]
        views = [(each.view, _address(each) - allocation.address) for each in siblings if each.view]
        if len(views) == len(siblings):
            gaps = _gaps(allocation, views)
            strays = ((use, _first_in(gaps, use)) for use in uses if use.allocation is allocation)
            if stray := next(((use, offset) for use, offset in strays if offset is not None), None):
                yield _finding(launch, argument, number, *stray)


def _address(argument: Argument) -> int:
    return int.from_bytes(argument.data, "little") if len(argument.data) == 8 else 0


def _gaps(allocation: Allocation, views: list[tuple[View, int]]) -> np.ndarray:
    """For each byte of the allocation, whether it is in none of the views."""
    gaps = np.ones(allocation.nbytes, bool)
    for view, start in views:
        reaches = [(length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True)]
        low, high = start + sum(min(each, 0) for each in reaches), start + sum(max(each, 0) for each in reaches)
        if low < 0 or high + view.itemsize > allocation.nbytes or 0 in view.shape:
            return np.zeros_like(gaps)  # strides made by hand: nothing can be said
        np.ndarray((*view.shape, view.itemsize), bool, gaps, start, (*view.strides, 1))[...] = False
    return gaps


def _first_in(gaps: np.ndarray, use: Use) -> int | None:
    hits = gaps[use.start : use.stop] if use.mask is None else gaps[use.start : use.stop] & use.mask
    return use.start + int(hits.argmax()) if hits.any() else None


def _finding(launch: Launch, argument: Argument, number: int, use: Use, offset: int) -> Finding:
    assert argument.view is not None
    name, view, verb = f"`{argument.name}`" if argument.name else f"argument {number}", argument.view, PAST[use.action]
    message = (
        f"the kernel {verb} between the elements of a view\n"
        f"It got {name} as a view with shape {view.shape} and strides {view.strides} in bytes.\n"
        f"It {verb} {element(launch.names, use.allocation, offset, view.itemsize)}, which is not part of that view.\n"
        "A kernel gets only a view's first address, never its strides."
    )
    return Finding("layout-mismatch", "warning", launch.line, message)
