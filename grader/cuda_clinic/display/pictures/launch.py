"""The launch explorer's picture: how a one-dimensional grid of threads covers an array."""

from cuda_clinic.display import safe
from cuda_clinic.display.pictures.canvas import MARGIN, WIDTH, Canvas, text_width
from cuda_clinic.display.pictures.grids import ceiling
from cuda_clinic.display.pictures.picture import Picture

MOST_THREADS = 1024  # in a block, on every current GPU
LEFT = 112
ROOM = WIDTH - MARGIN - LEFT
BAR = 26
CLOSE_UP = MARGIN + 2 * BAR + 58


def _draw_bars(canvas: Canvas, grid: int, block: int, size: int) -> None:
    threads = grid * block
    scale = ROOM / max(threads, size)
    shared = min(threads, size) * scale
    rows = (("threads", threads, "crossed", MARGIN), ("elements", size, "hatched", MARGIN + BAR + 8))
    for name, amount, surplus, top in rows:
        canvas.text(MARGIN, top + 6, name, "ink bold")
        canvas.text(MARGIN, top + 20, safe.number(amount), "muted", 11, room=LEFT - MARGIN)
        canvas.box(LEFT, top, shared, BAR, "good-tint")
        if amount > min(threads, size):
            width = max(3, amount * scale - shared)
            canvas.box(LEFT + ROOM - width, top, width, BAR, surplus)
        canvas.box(LEFT, top, amount * scale, BAR, "ink-line")
    width = block * scale
    if width >= 3:
        canvas.path("".join(f"M{LEFT + n * width:.1f} {MARGIN}v{BAR}" for n in range(1, grid)), "ink-line")
        prefix = "block " if width > text_width(f"block {grid}", 11) + 12 else ""
        for number in range(grid if width > text_width(str(grid), 11) + 8 else 0):
            x, label = LEFT + (number + 0.5) * width, f"{prefix}{number}"
            canvas.box(x - text_width(label, 11) / 2 - 2, MARGIN + 5, text_width(label, 11) + 4, 16, "paper", radius=3)
            canvas.text(x, MARGIN + BAR / 2, label, "ink", 11, "middle")


def _draw_close_up(canvas: Canvas, grid: int, block: int, size: int) -> None:
    """The indices around the place where the threads or the elements run out."""
    threads = grid * block
    edge, total = min(threads, size), max(threads, size)
    columns = max(2, min(12, int(ROOM / (text_width(str(total), 11) + 12))))
    start = max(0, min(edge - columns // 2, total - columns))
    end, width = min(total, start + columns), ROOM / columns
    under, scale = MARGIN + 2 * BAR + 9, ROOM / total
    far = f"L{LEFT + (end - start) * width:.1f} {CLOSE_UP - 4}H{LEFT}z"
    canvas.path(f"M{LEFT + start * scale:.1f} {under}H{LEFT + end * scale:.1f}{far}", "panel rule-line")
    for row, name in enumerate(("blockIdx.x", "threadIdx.x", "i", "element")):
        canvas.text(MARGIN, CLOSE_UP + 22 * row + 11, name, "ink mono" if row < 3 else "ink bold")
    for i in range(start, end):
        x = LEFT + (i - start) * width
        for row, value in enumerate((*divmod(i, block), i) if i < threads else ("–",) * 3):
            style = "ink mono bold" if row == 2 else "ink mono"
            canvas.text(x + width / 2, CLOSE_UP + 22 * row + 11, str(value), style, 11, "middle", width)
        fill = "good-tint" if i < edge else "crossed" if i < threads else "hatched"
        canvas.box(x + 1, CLOSE_UP + 68, width - 2, 20, f"{fill} rule-line")
        if i % block == 0 and start < i <= threads:
            canvas.line((x, CLOSE_UP), (x, CLOSE_UP + 64), "ink-line")


def _outcomes(threads: int, size: int) -> list[tuple[str, str, str]]:
    """The fill, the letter and the meaning of each part of the picture."""
    found = [("good-tint", "#", f"{safe.count(min(threads, size), 'element')} with a thread")]
    if threads > size:
        found.append(("crossed", "X", f"{safe.count(threads - size, 'thread')} past the end"))
    if threads < size:
        found.append(("hatched", ".", f"{safe.count(size - threads, 'element')} without a thread"))
    return found


def _lesson(grid: int, block: int, size: int) -> str:
    threads, needed = grid * block, ceiling(size, block)
    if threads < size:
        return f"No thread gets an `i` of {threads:,} or more. Covering the array takes {safe.count(needed, 'block')}."
    if threads == size:
        return "Each element has one thread and none is spare, so a missing guard would go unnoticed at this size."
    idle = f" {safe.count(needed, 'block')} would be enough." if grid > needed > 0 else ""
    return f"A thread with an `i` of {size:,} or more has no element: only a guard keeps it inside the array.{idle}"


def launch_picture(grid: int, block: int, size: int) -> Picture:
    """`grid` blocks of `block` threads over `size` elements, where each thread takes element `i`."""
    grid, block, size = (safe.bounded(value, 0, 1 << 48) for value in (grid, block, size))
    title = f"{safe.count(grid, 'block')} of {safe.count(block, 'thread')} for {safe.count(size, 'element')}"
    canvas = Canvas()
    if grid < 1 or not 1 <= block <= MOST_THREADS:
        refusal = f"✗ CUDA refuses this launch: it needs at least one block, of 1 to {MOST_THREADS:,} threads."
        canvas.text(MARGIN, MARGIN + 8, refusal, "bad bold")
        return Picture("launch", title, canvas.svg(MARGIN + 16), refusal)
    threads = grid * block
    outcomes = _outcomes(threads, size)
    _draw_bars(canvas, grid, block, size)
    _draw_close_up(canvas, grid, block, size)
    bottom = canvas.legend(CLOSE_UP + 104, [(fill, meaning) for fill, _, meaning in outcomes])
    bar = ("#" * (64 * min(threads, size) // max(threads, size))).ljust(64, outcomes[-1][1])
    text = "\n".join([f"|{bar}|", *(f"{letter} {meaning}" for _, letter, meaning in outcomes)])
    note = f"`i = blockIdx.x * blockDim.x + threadIdx.x`. {_lesson(grid, block, size)}"
    return Picture("launch", title, canvas.svg(bottom), text, note=note)
