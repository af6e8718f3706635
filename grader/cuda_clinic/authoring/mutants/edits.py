"""One change to a program's text, and the changes to a launch that both host languages share."""

from collections.abc import Iterator
from dataclasses import dataclass

# One block shows whether any input needs a second. The larger grid is one that a student might think is plenty.
FIXED_GRIDS = (1, 100)


@dataclass(frozen=True)
class Span:
    """A piece of a program, located in its UTF-8 bytes as both parsers count."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Edit:
    span: Span
    replacement: str
    kind: str  # such as "comparison" or "fixed grid"


def fixed_grid(axis: Span) -> Iterator[Edit]:
    """Replace one axis of a grid with each fixed number of blocks, unless it is a number already."""
    if not axis.text.isdigit():
        yield from (Edit(axis, str(blocks), "fixed grid") for blocks in FIXED_GRIDS)


def one_less(size: Span, kind: str) -> Iterator[Edit]:
    """Make a size of a launch smaller by one. Larger sizes are not tried, since a guard makes them harmless."""
    if not size.text.isdigit():
        yield Edit(size, f"({size.text} - 1)", kind)
    elif int(size.text) > 1:
        yield Edit(size, str(int(size.text) - 1), kind)
