"""Two views of one struct, byte under byte."""

from dataclasses import dataclass
from itertools import pairwise

from cuda_clinic.display import safe
from cuda_clinic.display.pictures.canvas import MARGIN, WIDTH, Canvas, text_width
from cuda_clinic.display.pictures.picture import Picture
from cuda_clinic.findings import Layout, Member

MOST_MEMBERS = 200
MOST_SEGMENTS = 14
BAR = 40
TOPS = (MARGIN + 22, MARGIN + 22 + BAR + 34)


@dataclass(frozen=True)
class _Span:
    """A member, or the padding between two."""

    start: int
    end: int
    name: str = ""
    type: str = ""
    differs: bool = False  # the other side has something else in these bytes


def _extent(member: Member) -> tuple[int, int]:
    start = safe.bounded(member.offset)
    return start, start + safe.bounded(member.size)


def _spans(layout: Layout, other: Layout) -> list[_Span]:
    size = safe.bounded(layout.size, 1)
    if not layout.members:
        return [_Span(0, size, "fields not known")]
    theirs = {_extent(member) for member in other.members}
    spans, reached = [], 0
    for member in sorted(layout.members, key=_extent)[:MOST_MEMBERS]:
        start, end = _extent(member)
        if start < reached or start == end:
            continue  # a union's other members share bytes that are already drawn
        if start > reached:
            spans.append(_Span(reached, start))
        differs = bool(theirs) and (start, end) not in theirs
        spans.append(_Span(start, end, safe.line(member.name, 30) or "?", safe.line(member.type, 30), differs))
        reached = end
    if reached < size:
        spans.append(_Span(reached, size, "more fields" if layout.members[MOST_MEMBERS:] else ""))
    return spans


def _ruler(rows: list[list[_Span]]) -> dict[int, float]:
    """Where each byte offset is drawn. Long fields are squeezed, and a long struct is shown where it first differs."""
    offsets = sorted({edge for row in rows for span in row for edge in (span.start, span.end)})
    first = min((span.start for row in rows for span in row if span.differs), default=0)
    begin = max(0, min(offsets.index(first) - 2, len(offsets) - 1 - MOST_SEGMENTS))
    offsets = offsets[begin : begin + MOST_SEGMENTS + 1]
    weights = [min(end - start, 12) + 2 for start, end in pairwise(offsets)]
    unit = (WIDTH - 2 * MARGIN - 16) / sum(weights)
    return {offset: MARGIN + 8 + unit * sum(weights[:number]) for number, offset in enumerate(offsets)}


def _draw_row(canvas: Canvas, top: float, spans: list[_Span], ruler: dict[int, float]) -> None:
    first, last = min(ruler), max(ruler)
    if spans[-1].end < last:
        x = ruler[max(spans[-1].end, first)]
        canvas.box(x, top, ruler[last] - x, BAR, "muted-line dashed")
        canvas.text((x + ruler[last]) / 2, top + BAR / 2, "next record", "muted", 11, "middle", ruler[last] - x)
    for span in (span for span in spans if span.end > first and span.start < last):
        left, right = ruler[max(span.start, first)], ruler[min(span.end, last)]
        fill = "bad-tint" if span.differs else "good-tint" if span.name else "hatched"
        canvas.box(left, top, right - left, BAR, f"{fill} ink-line")
        middle, room = (left + right) / 2, right - left - 4
        canvas.text(middle, top + 14, ("✗ " if span.differs else "") + span.name, "ink mono bold", 12, "middle", room)
        canvas.text(middle, top + 29, span.type, "ink mono", 10, "middle", room)


def _heading(layout: Layout) -> str:
    return f"{safe.line(layout.title, 70).replace('`', '')}: {safe.count(layout.size, 'byte')}"


def _draw(layouts: tuple[Layout, Layout], rows: list[list[_Span]]) -> str:
    canvas, ruler = Canvas(), _ruler(rows)
    middle, labelled = TOPS[0] + BAR + 17, -100.0
    for top, spans in zip(TOPS, rows, strict=True):
        _draw_row(canvas, top, spans, ruler)
    for offset, x in ruler.items():
        canvas.path(f"M{x:.1f} {middle - 17}v8m0 18v8", "muted-line")
        if x - labelled > text_width(str(offset), 11) + 2:
            canvas.text(x, middle, str(offset), "muted mono", 11, "middle", 80)
            labelled = x
    canvas.text(MARGIN + 8, TOPS[0] - 14, _heading(layouts[0]), "ink bold")
    canvas.text(MARGIN + 8, TOPS[1] + BAR + 14, _heading(layouts[1]), "ink bold")
    spans = [span for row in rows for span in row]
    entries = [("bad-tint", "✗ the other side has something else in these bytes")] * any(s.differs for s in spans)
    entries += [("hatched", "padding")] * any(not span.name for span in spans)
    bottom = TOPS[1] + BAR + 20
    return canvas.svg(canvas.legend(bottom + 14, entries) if entries else bottom)


def _text(layout: Layout, spans: list[_Span], ruler: dict[int, float]) -> str:
    shown = [span for span in spans if span.end > min(ruler) and span.start < max(ruler)]
    lines = [
        f"  {span.start:>4} to {span.end - 1:<4} {span.name or '(padding)'} {span.type}".rstrip()
        + ("  ✗" if span.differs else "")
        for span in shown
    ]
    return "\n".join([_heading(layout), *lines, *(["  …"] if len(shown) < len(spans) else [])])


def layouts_picture(upper: Layout, lower: Layout) -> Picture:
    rows = [_spans(upper, lower), _spans(lower, upper)]
    text = "\n".join(_text(layout, row, _ruler(rows)) for layout, row in zip((upper, lower), rows, strict=True))
    return Picture("layouts", "The bytes of one record, as each side sees them", _draw((upper, lower), rows), text)
