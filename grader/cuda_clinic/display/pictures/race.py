"""The two sides of a race, each with the last barrier that it had passed."""

import textwrap

from cuda_clinic.display import safe
from cuda_clinic.display.pictures.canvas import MARGIN, WIDTH, Canvas, characters
from cuda_clinic.display.pictures.picture import Picture
from cuda_clinic.findings import Access

COLUMN = 300
VERBS = {"read": "reads", "write": "writes", "atomic": "updates atomically"}


def _who(access: Access) -> str:
    return safe.line(access.who, 80).replace("`", "")


def _deed(access: Access) -> str:
    return VERBS[access.action] + (f" on line {safe.bounded(access.line)}" if access.line else "")


def _history(access: Access) -> str:
    if access.barriers <= 0:
        return "no barrier passed yet"
    last = f"on line {safe.bounded(access.barrier_before)}" if access.barrier_before else ""
    if access.barriers == 1:
        return f"passed the barrier {last}".rstrip()
    return f"passed {safe.count(access.barriers, 'barrier')}" + (f", the last {last}" if last else "")


def _draw_side(canvas: Canvas, x: float, access: Access, code: list[str], card: tuple[int, int], bars: bool) -> None:
    middle, (top, height) = x + COLUMN / 2, card
    canvas.text(middle, MARGIN + 8, _who(access), "ink bold", 13, "middle", COLUMN + 40)
    canvas.line((middle, MARGIN + 22), (middle, top + height + 16), "muted-line", 1.5)
    canvas.path(f"M{middle} {top + height + 22}l-4.5 -9h9z", "muted")
    canvas.text(middle + 10, top + height + 15, "time", "muted", 10)
    if bars:
        style = "good-tint good-line" if access.barriers > 0 else "paper rule-line dashed"
        canvas.box(x, MARGIN + 32, COLUMN, 22, style, radius=11)
        canvas.text(middle, MARGIN + 43, _history(access), "ink", 11, "middle", COLUMN)
    canvas.box(x, top, COLUMN, height, "bad-tint bad-line", radius=5)
    canvas.text(x + 10, top + 16, _deed(access), "ink bold", room=COLUMN - 20)
    for number, line in enumerate(code):
        canvas.text(x + 10, top + 36 + 16 * number, line, "ink mono", 11)


def _draw(sides: tuple[Access, Access], lines: list[str], bars: bool) -> str:
    canvas = Canvas()
    code = [textwrap.wrap(line, characters(COLUMN - 20, 11), max_lines=3, placeholder=" …") for line in lines]
    top, height = MARGIN + (70 if bars else 36), 34 + 16 * max(map(len, code))
    for x, access, wrapped in zip((MARGIN, WIDTH - MARGIN - COLUMN), sides, code, strict=True):
        _draw_side(canvas, x, access, wrapped, (top, height), bars)
    left, right, y = MARGIN + COLUMN, WIDTH - MARGIN - COLUMN, top + height / 2
    canvas.line((left + 8, y), (right - 8, y), "bad-line dashed", 2)
    canvas.arrowhead((left + 2, y), -1, "bad")
    canvas.arrowhead((right - 2, y), 1, "bad")
    canvas.cross(WIDTH / 2, y)
    canvas.text(WIDTH / 2, y - 21, "same memory", "bad bold", 11, "middle")
    canvas.text(WIDTH / 2, y + 21, "either order", "bad bold", 11, "middle")
    return canvas.svg(top + height + 18)


def race_picture(one: Access, other: Access, source: str = "", between_streams: bool = False) -> Picture:
    """Barriers have no bearing on a race between streams, so that picture leaves them out."""
    sides = (one, other)
    lines = [safe.source_line(source, access.line).strip() for access in sides]
    text = []
    for access, line in zip(sides, lines, strict=True):
        history = "" if between_streams else f" ({_history(access)})"
        text += [f"{_who(access)} {_deed(access)}{history}", *([f"  {line}"] if line else [])]
    missing = (
        "Neither waits for the other" if between_streams else "No barrier that both take part in lies between them"
    )
    note = f"{missing}, so either can come first."
    drawing = _draw(sides, lines, not between_streams)
    return Picture("race", "The two accesses", drawing, "\n".join(text), note=note).with_file_names(source)
