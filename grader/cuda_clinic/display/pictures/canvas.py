"""A small SVG canvas with the look that all pictures share.

A picture brings its own background and a palette for each colour scheme, so it reads on any page. Every fill that
means something also has a texture of its own, for readers who cannot tell the colours apart.
"""

from collections.abc import Iterable
from html import escape
from typing import Literal

from cuda_clinic.display import safe

WIDTH = 740
MARGIN = 16
Anchor = Literal["start", "middle", "end"]
Point = tuple[float, float]

# Name: (light, dark). Each is a class that fills, and with "-line" a class that strokes.
PALETTE = {
    "paper": ("#ffffff", "#17191d"),
    "panel": ("#f3f4f6", "#22252b"),
    "rule": ("#c3c8d0", "#4d535e"),
    "ink": ("#1d2229", "#e9ebef"),
    "muted": ("#59616d", "#a8b0bc"),
    "good": ("#1d62b8", "#82b8ff"),
    "good-tint": ("#bcd8fa", "#2b5185"),
    "good-wash": ("#eaf2fd", "#1b2636"),
    "bad": ("#bd2722", "#ff9089"),
    "bad-tint": ("#fde0dd", "#52231f"),
    "warn": ("#8a5700", "#f2bd55"),
    "warn-tint": ("#fdecc0", "#4a3810"),
}
# Name: (background, colour of the marks, the marks).
TEXTURES = {
    "hatched": ("paper", "muted", "M-1 1l2-2M0 6l6-6M5 7l2-2"),
    "dotted": ("warn-tint", "warn", "M2 3h2M3 2v2"),
    "crossed": ("bad-tint", "bad", "M0 0l6 6M6 0l-6 6"),
}
_CHARACTER_WIDTH = 0.61  # of the font size: exact for the monospaced fonts, and generous for the others


def _colours(scheme: int) -> str:
    return "svg{" + "".join(f"--{name}:{pair[scheme]};" for name, pair in PALETTE.items()) + "}"


def text_width(text: str, size: float = 12) -> float:
    return len(text) * size * _CHARACTER_WIDTH


def characters(width: float, size: float = 12) -> int:
    """How many characters fit in `width`."""
    return max(1, int(width / (size * _CHARACTER_WIDTH)))


def _rule(style: str) -> str:
    colour = style.removesuffix("-line")
    paint = f"url(#{colour})" if colour in TEXTURES else f"var(--{colour})"
    if colour in TEXTURES or colour in PALETTE:
        return f".{style}{{{'fill' if colour == style else 'stroke'}:{paint}}}"
    effects = {
        "mono": "font-family:Menlo,Consolas,'DejaVu Sans Mono',monospace",
        "bold": "font-weight:700",
        "struck": "text-decoration:line-through",
        "dashed": "stroke-dasharray:6 4",
    }
    return f".{style}{{{effects[style]}}}"


class Canvas:
    """Shapes in the order drawn. A `style` is names from the palette and textures, or mono, bold, struck and dashed."""

    def __init__(self) -> None:
        self._shapes: list[str] = []
        self._styles = {"paper", "rule-line"}

    def _add(self, tag: str, style: str, content: str = "", **attributes: float | str) -> None:
        self._styles.update(style.split())
        written = "".join(_attribute(name, value) for name, value in attributes.items())
        self._shapes.append(f'<{tag} class="{style}"{written}>{escape(content)}</{tag}>')

    def box(self, x: float, y: float, width: float, height: float, style: str, radius: int = 0, pen: float = 1) -> None:
        self._add("rect", style, x=x, y=y, width=max(width, 0), height=height, rx=radius, stroke_width=pen)

    def path(self, outline: str, style: str, pen: float = 1) -> None:
        self._add("path", style, d=outline, stroke_width=pen)

    def line(self, start: Point, end: Point, style: str, pen: float = 1) -> None:
        self._add("line", style, x1=start[0], y1=start[1], x2=end[0], y2=end[1], stroke_width=pen)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        style: str = "ink",
        size: float = 12,
        anchor: Anchor = "start",
        room: float = WIDTH,
    ) -> None:
        """One line centred on height `y`, cut short if it would be wider than `room`."""
        fitted = safe.line(text, characters(room, size))
        self._add("text", style, fitted, x=x, y=y + 0.35 * size, font_size=size, text_anchor=anchor)

    def image(self, x: float, y: float, width: float, height: float, address: str) -> None:
        self._add("image", "", x=x, y=y, width=width, height=height, href=address, preserveAspectRatio="none")

    def arrowhead(self, tip: Point, heading: int, colour: str) -> None:
        """`heading` is 1 for right and -1 for left."""
        self.path(f"M{tip[0]:.1f} {tip[1]:.1f}l{-9 * heading} -4.5v9z", colour)

    def cross(self, x: float, y: float) -> None:
        """The mark of a fault."""
        self.box(x - 9, y - 9, 18, 18, "bad paper-line", radius=9, pen=2)
        self.path(f"M{x - 3.5:.1f} {y - 3.5:.1f}l7 7m0-7l-7 7", "paper-line", 2)

    def legend(self, y: float, entries: Iterable[tuple[str, str]]) -> float:
        """Swatches and their meanings from height `y` on. Returns the height below them."""
        x: float = MARGIN
        for style, meaning in entries:
            width = 20 + 0.92 * text_width(meaning)
            if x > MARGIN and x + width > WIDTH - MARGIN:
                x, y = MARGIN, y + 22
            self.box(x, y, 14, 14, f"{style} rule-line")
            self.text(x + 20, y + 7, meaning)
            x += width + 18
        return y + 14

    def _patterns(self) -> str:
        patterns = ""
        for name, (background, colour, marks) in TEXTURES.items():
            if self._styles & {name, f"{name}-line"}:
                patterns += (
                    f'<pattern id="{name}" width="6" height="6" patternUnits="userSpaceOnUse">'
                    f'<rect width="6" height="6" style="fill:var(--{background})"/>'
                    f'<path d="{marks}" style="stroke:var(--{colour})" stroke-width="0.9"/></pattern>'
                )
        return patterns

    def svg(self, bottom: float, width: float = WIDTH) -> str:
        """The finished picture, with a margin under `bottom`."""
        across, down = round(width), round(bottom + MARGIN)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{across}" height="{down}" viewBox="0 0 {across} {down}" '
            'fill="none" font-family="system-ui,Helvetica,Arial,sans-serif">'
            f"<style>{_colours(0)}@media(prefers-color-scheme:dark){{{_colours(1)}}}image{{image-rendering:pixelated}}"
            f"{''.join(map(_rule, sorted(self._styles)))}</style>{self._patterns()}"
            f'<rect class="paper rule-line" x="0.5" y="0.5" width="{across - 1}" height="{down - 1}" rx="6"/>'
            f"{''.join(self._shapes)}</svg>"
        )


def _attribute(name: str, value: float | str) -> str:
    written = escape(value) if isinstance(value, str) else f"{round(value, 1):g}"
    return f' {name.replace("_", "-")}="{written}"'
