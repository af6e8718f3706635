"""Grids of small codes: shrinking them without losing a fault, and drawing them in few bytes."""

from collections.abc import Iterator, Mapping

import numpy as np

from cuda_clinic.display.pictures.canvas import Canvas, Point


def ceiling(amount: int, unit: int) -> int:
    return -(-amount // unit)


def pooled(codes: np.ndarray, down: int, across: int) -> np.ndarray:
    """The highest code of each `down` by `across` tile."""
    rows = np.maximum.reduceat(codes, np.arange(0, codes.shape[0], down), axis=0)
    return np.maximum.reduceat(rows, np.arange(0, codes.shape[1], across), axis=1)


def strip(codes: np.ndarray, most: int) -> np.ndarray:
    """A flat array in at most `most` cells."""
    return pooled(codes.reshape(1, -1), 1, ceiling(codes.size, most))[0]


def stretches(codes: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The start, the length and the code of each run of equal codes."""
    starts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]])
    return zip(starts.tolist(), np.diff(starts, append=codes.size).tolist(), codes[starts].tolist(), strict=True)


def draw_cells(canvas: Canvas, corner: Point, cell: Point, codes: np.ndarray, fills: Mapping[int, str]) -> None:
    """Each code is one path of broad strokes, so a regular grid takes a few bytes a row."""
    strokes: dict[int, list[str]] = {code: [] for code in fills}
    for number, row in enumerate(codes):
        y = corner[1] + (number + 0.5) * cell[1]
        for start, length, code in stretches(row):
            if code in strokes:
                strokes[code].append(f"M{corner[0] + start * cell[0]:g} {y:g}h{length * cell[0]:g}")
    for code, outline in strokes.items():
        if outline:
            canvas.path("".join(outline), f"{fills[code]}-line", cell[1])
