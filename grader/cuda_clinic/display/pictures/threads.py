"""The thread map: which elements of a buffer a launch wrote, missed, wrote again or overran."""

import math
from dataclasses import dataclass

import numpy as np

from cuda_clinic.display import safe, wording
from cuda_clinic.display.pictures.canvas import MARGIN, Canvas, text_width
from cuda_clinic.display.pictures.grids import ceiling, draw_cells, pooled, stretches
from cuda_clinic.display.pictures.memory_scene import block_name, launch_shape
from cuda_clinic.display.pictures.picture import Picture
from cuda_clinic.display.pictures.touches import (
    State,
    block_of,
    is_output,
    is_well_formed,
    launch_at,
    shape_of,
    states,
    touched_by,
)
from cuda_clinic.trace import Touches, Trace

LEFT, TOP = 84, 34
ROOM = (640, 320)
FILLS: dict[int, str] = {
    State.DONE: "good-tint",
    State.REPEATED: "dotted",
    State.MISSED: "hatched",
    State.OVERRUN: "crossed",
}
LETTERS = " #+.X"  # by state
NUMBERED_FROM = 20  # pixels: a cell this large has room for its thread's number


@dataclass(frozen=True)
class _Grid:
    """Elements in rows of `columns`. A cell stands for `down` by `across` of them, and is `size` pixels square."""

    cells: np.ndarray
    columns: int
    down: int
    across: int
    size: int
    is_image: bool

    def corner(self, element: int) -> tuple[int, int]:
        row, column = divmod(element, self.columns)
        return LEFT + column // self.across * self.size, TOP + row // self.down * self.size

    def geometry(self) -> dict[str, int]:
        """What the JupyterLab extension needs to go from a point back to an element."""
        sizes = {name: int(getattr(self, name)) for name in ("columns", "down", "across", "size")}
        return {"left": LEFT, "top": TOP, **sizes}


def _by_rarity(codes: np.ndarray) -> list[State]:
    """From no element at all, through the commonest state to the rarest, and overruns last."""
    inside = sorted((State.DONE, State.REPEATED, State.MISSED), key=lambda state: -np.count_nonzero(codes == state))
    return [State.BLANK, *inside, State.OVERRUN]


def _shrunk(codes: np.ndarray, down: int, across: int) -> np.ndarray:
    """Each tile shows its rarest state: one missed element among a million stays visible, and so does one written."""
    order = np.array(_by_rarity(codes), np.uint8)
    return order[pooled(order.argsort().astype(np.uint8)[codes], down, across)]


def default_element(codes: np.ndarray) -> int | None:
    """The first overrun, or else the first element of the rarer of the other faults."""
    faults = [state for state in _by_rarity(codes) if state > State.DONE and (codes == state).any()]
    return int((codes == faults[-1]).argmax()) if faults else None


def _arrange(codes: np.ndarray, shape: tuple[int, ...]) -> _Grid:
    # Colour channels lie side by side, and planes one below the other.
    columns = math.prod(shape[-2:]) if len(shape) > 2 and shape[-1] <= 4 else shape[-1]
    is_image = len(shape) > 1 and 1 < columns < codes.size <= 8 * columns * columns
    if is_image:
        down = across = max(ceiling(columns, 96), ceiling(ceiling(codes.size, columns), 64))
    else:
        down, across = 1, 1 << (ceiling(codes.size, 2048) - 1).bit_length()
        columns = min(codes.size, across * (16 if codes.size <= 128 else 32 if codes.size <= 256 else 64))
    rows = np.pad(codes, (0, -codes.size % columns)).reshape(-1, columns)
    cells = _shrunk(rows, down, across)
    return _Grid(cells, columns, down, across, min(32, ROOM[0] // cells.shape[1], ROOM[1] // len(cells)), is_image)


def _draw_axes(canvas: Canvas, grid: _Grid) -> None:
    rows, columns = grid.cells.shape
    for row in range(0, rows if rows > 1 else 0, 1 << (ceiling(16, grid.size) - 1).bit_length()):
        label = f"row {row * grid.down:,}" if grid.is_image else f"{row * grid.columns:,}"
        canvas.text(LEFT - 8, TOP + (row + 0.5) * grid.size, label, "muted mono", 10, "end")
    for column in range(0, columns, 1 if grid.size > 28 and grid.across == 1 else 8 if grid.size > 6 else 16):
        label = f"{'' if grid.is_image or rows == 1 else '+'}{column * grid.across:,}"
        canvas.text(LEFT + (column + 0.5) * grid.size, TOP - 10, label, "muted mono", 10, "middle")
    if grid.size >= 8:
        lines = [f"M{LEFT} {TOP + row * grid.size}h{columns * grid.size}" for row in range(1, rows)]
        lines += [f"M{LEFT + column * grid.size} {TOP}v{rows * grid.size}" for column in range(1, columns)]
        canvas.path("".join(lines), "paper-line", 2 if grid.size >= NUMBERED_FROM else 1)


def _draw_outline(canvas: Canvas, grid: _Grid, elements: int) -> None:
    """Around the buffer itself, so that overruns lie visibly outside it."""
    if elements:
        x, y = grid.corner(elements - 1)
        right = LEFT + grid.cells.shape[1] * grid.size if y > TOP else x + grid.size
        canvas.path(f"M{LEFT} {TOP}H{right}V{y}H{x + grid.size}v{grid.size}H{LEFT}z", "ink-line", 1.2)


def _draw_numbers(canvas: Canvas, grid: _Grid, touches: Touches) -> bool:
    """Writes each element's thread in its cell, if there is room."""
    threads = touches.last_writer if is_output(touches) else touches.first_reader
    size = 11 if grid.size > 28 else 9
    if grid.size < NUMBERED_FROM or threads.size > 256 or text_width(str(threads.max()), size) > grid.size - 6:
        return False
    for element in np.flatnonzero(threads >= 0).tolist():
        x, y = (edge + grid.size / 2 for edge in grid.corner(element))
        label = str(threads[element])
        if grid.cells.flat[element] != State.DONE:
            canvas.box(x - text_width(label, size) / 2 - 1, y - 6, text_width(label, size) + 2, 12, "paper", radius=2)
        canvas.text(x, y, label, "ink mono", size, "middle")
    return True


def _meanings(codes: np.ndarray, touches: Touches) -> dict[int, str]:
    verb = "written" if is_output(touches) else "read"
    words = {
        State.DONE: "written once" if is_output(touches) else "read",
        State.REPEATED: "written more than once",
        State.MISSED: f"never {verb}",
        State.OVERRUN: "past the end",
    }
    counts = {state: int(np.count_nonzero(codes == state)) for state in words}
    return {state: f"{counts[state]:,} {meaning}" for state, meaning in words.items() if counts[state]}


def _caveats(touches: Touches) -> list[str]:
    caveats = []
    if touches.underruns > 0:
        caveats.append(f"✗ Accesses before the start of the buffer: {safe.number(touches.underruns)}.")
    if touches.writes.size < touches.length:
        caveats.append(f"Only the first {touches.writes.size:,} of {touches.length:,} elements were recorded.")
    return caveats


def _draw(codes: np.ndarray, grid: _Grid, touches: Touches, element: int | None) -> str:
    canvas = Canvas()
    draw_cells(canvas, (LEFT, TOP), (grid.size, grid.size), grid.cells, FILLS)
    _draw_axes(canvas, grid)
    _draw_outline(canvas, grid, min(touches.length, codes.size))
    remarks = _caveats(touches)
    if _draw_numbers(canvas, grid, touches):
        action = "wrote it last" if is_output(touches) else "read it first"
        remarks.append(f"The number in a cell is the thread that {action}, counted through the whole grid.")
    if grid.across > 1:
        remarks.append(
            f"Each cell stands for {grid.down * grid.across:,} elements and shows the rarest state among them."
        )
    if element is not None and 0 <= element < codes.size:
        x, y = grid.corner(element)
        for style, pen in (("paper-line", 6), ("ink-line", 2.5)):
            canvas.box(x - 2, y - 2, grid.size + 4, grid.size + 4, style, 3, pen)
    entries = [(FILLS[state], meaning) for state, meaning in _meanings(codes, touches).items()]
    bottom = canvas.legend(TOP + len(grid.cells) * grid.size + 16, entries)
    for remark in remarks:
        bottom += 20
        canvas.text(MARGIN, bottom - 5, remark, "bad bold" if remark.startswith("✗") else "muted", 11)
    return canvas.svg(bottom)


def _text(codes: np.ndarray, grid: _Grid, touches: Touches) -> str:
    rows = _shrunk(codes[None], 1, ceiling(codes.size, 64))
    if grid.is_image:
        rows = _shrunk(grid.cells, ceiling(len(grid.cells), 12), ceiling(grid.cells.shape[1], 64))
    lines = ["|" + "".join(LETTERS[code] for code in row) + "|" for row in rows]
    for state, meaning in _meanings(codes, touches).items():
        spans = [(start, length) for start, length, match in stretches(codes[:1_000_000] == state) if match]
        where = [f"{start}" if length == 1 else f"{start} to {start + length - 1}" for start, length in spans[:3]]
        lines.append(f"{LETTERS[state]} {meaning}: {', '.join([*where, *(['…'] if spans[3:] else [])])}")
    return "\n".join([*lines, *_caveats(touches)])


def thread_map(trace: Trace, step: int, touches: Touches, source: str = "", element: int | None = None) -> Picture:
    """One of `thread_maps(trace)`. It marks `element`, or else a faulty one, and names its threads."""
    launch = launch_at(trace, step)
    title = f"Thread map of `{block_name(block_of(trace, touches))}`"
    if launch is None or not is_well_formed(touches):
        return Picture("threads", title, Canvas().svg(0), "", note="No accesses were recorded.")
    codes = states(touches)
    element = default_element(codes) if element is None else element
    grid = _arrange(codes, shape_of(trace, touches))
    return Picture(
        "threads",
        f"{title} in `{safe.line(launch.kernel, 60)}`, {launch_shape(launch)}",
        _draw(codes, grid, touches, element),
        _text(codes, grid, touches),
        wording.quote(source, trace.steps[step].line),
        "" if element is None else touched_by(trace, step, touches, element),
        step,
        touches,
        grid.geometry(),
    )
