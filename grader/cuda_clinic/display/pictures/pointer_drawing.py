"""Draws a memory scene: the host on the left, the device on the right.

Arrows between the two memories cross the gap in the middle. Arrows within one run down lanes on its outer side, so
no arrow ever passes over a box.
"""

import math
from dataclasses import dataclass

from cuda_clinic.display import safe
from cuda_clinic.display.pictures.canvas import MARGIN, Anchor, Canvas, Point, text_width
from cuda_clinic.display.pictures.memory_scene import Arrow, Box, Scene
from cuda_clinic.trace import Step

BOX_WIDTH = 264
HEAD = 44
ROW = 22
SPACING = 14
TOP = 48
GAP = 104  # between the two memories
PADDING = 14
LANE = 11

Lane = tuple[Box, bool]  # arrows share one when they have the same target and are equally sound


def _head(box: Box) -> int:
    return HEAD + (17 if box.status else 0)


def _height(box: Box) -> int:
    return _head(box) + ROW * (len(box.arrows) + bool(box.hidden_arrows))


def _row(box: Box, number: int) -> float:
    """The middle of a row, from the top of its box."""
    return _head(box) + ROW * (number + 0.5)


def _stack(scene: Scene) -> dict[Box, float]:
    """The top of each box. A host box sits level with the first arrow that joins it to the device, where it can."""
    tops: dict[Box, float] = {}
    wanted: dict[Box, float] = {}
    y: float = TOP
    for box in (box for box in scene.boxes if not box.on_host):
        tops[box] = y
        for number, arrow in enumerate(box.arrows):
            if arrow.target:
                wanted.setdefault(arrow.target, y + _row(box, number) - HEAD / 2)
        y += _height(box) + SPACING
    for one, other in ((scene.origin, scene.subject), (scene.subject, scene.origin)):
        if one and other and other in tops:
            wanted[one] = tops[other]
    if scene.actor and scene.actor.on_host:
        wanted[scene.actor] = 0
    hosts = sorted((box for box in scene.boxes if box.on_host), key=lambda box: wanted.get(box, y))
    slack, y = y - TOP - sum(_height(box) + SPACING for box in hosts), TOP
    for box in hosts:
        drop = max(0, min(wanted.get(box, y) - y, slack))
        tops[box] = y + drop
        y, slack = tops[box] + _height(box) + SPACING, slack - drop
    return tops


def _lanes(scene: Scene, tops: dict[Box, float]) -> dict[Lane, int]:
    """Short arrows get the inner lanes, and arrows that do not overlap share one."""
    heights: dict[Lane, list[float]] = {}
    for box in scene.boxes:
        for number, arrow in enumerate(box.arrows):
            if arrow.target and arrow.target.on_host == box.on_host:
                ends = heights.setdefault((arrow.target, bool(arrow.fault)), [tops[arrow.target] + HEAD / 2])
                ends.append(tops[box] + _row(box, number))
    lanes: dict[Lane, int] = {}
    for lane, ends in sorted(heights.items(), key=lambda item: max(item[1]) - min(item[1])):
        taken = {
            number
            for other, number in lanes.items()
            if other[0].on_host == lane[0].on_host
            and min(heights[other]) <= max(ends)
            and min(ends) <= max(heights[other])
        }
        lanes[lane] = min(set(range(len(taken) + 1)) - taken)
    return lanes


@dataclass
class _Drawing:
    scene: Scene
    step: Step

    def __post_init__(self) -> None:
        self.canvas = Canvas()
        self.faults: list[Point] = []
        self.tops = _stack(self.scene)
        self.lanes = _lanes(self.scene, self.tops)
        host_left = MARGIN + self.outer_room(True)
        self.lefts = {True: host_left, False: host_left + BOX_WIDTH + 2 * PADDING + GAP}

    def outer_room(self, on_host: bool) -> int:
        used = [number for (target, _), number in self.lanes.items() if target.on_host == on_host]
        return PADDING + 22 + LANE * max(used, default=0)

    def edge(self, box: Box, inner: bool) -> float:
        return self.lefts[box.on_host] + (BOX_WIDTH if box.on_host == inner else 0)

    def draw(self) -> str:
        bottom = max([TOP + HEAD, *(top + _height(box) for box, top in self.tops.items())]) + PADDING
        bottom += 18 if self.scene.hidden else 0
        for on_host in (True, False):
            self.panel(on_host, bottom)
        for box in self.scene.boxes:
            self.box(box)
        arrows = [(box, number, arrow) for box in self.scene.boxes for number, arrow in enumerate(box.arrows)]
        for box, number, arrow in sorted(arrows, key=lambda item: bool(item[2].fault)):
            self.arrow(box, self.tops[box] + _row(box, number), arrow)
        self.copy()
        for point in self.faults:
            self.canvas.cross(*point)
        return self.canvas.svg(bottom, self.lefts[False] + BOX_WIDTH + self.outer_room(False) + MARGIN)

    def panel(self, on_host: bool, bottom: float) -> None:
        left, room = self.lefts[on_host], self.outer_room(on_host)
        x, style = (left - room, "panel") if on_host else (left - PADDING, "good-wash")
        self.canvas.box(x, MARGIN, BOX_WIDTH + PADDING + room, bottom - MARGIN, style, radius=8)
        self.canvas.text(left, MARGIN + 16, "HOST (CPU)" if on_host else "DEVICE (GPU)", "muted bold", 11.5)
        if hidden := self.scene.hidden[on_host]:
            self.canvas.text(left, bottom - 16, f"and {safe.count(hidden, 'more allocation')}", "muted", 11)

    def box(self, box: Box) -> None:
        x, y, canvas = self.lefts[box.on_host], self.tops[box], self.canvas
        current = box in (self.scene.actor, self.scene.subject)
        outline = "warn-line" if box.leaked else "ink-line" if current else "muted-line"
        if current and self.step.failed:
            outline = "bad-line"
        style = f"{'panel dashed' if box.freed else 'paper'} {outline}"
        for offset in (6, 3) if box.repeats > 1 else ():
            canvas.box(x + offset, y + offset, BOX_WIDTH - 2 * offset, _height(box), style, radius=5)
        canvas.box(x, y, BOX_WIDTH, _height(box), style, 5, 2 if current else 1)
        if box is self.scene.actor:
            canvas.box(x + 1, y + 1, BOX_WIDTH - 2, HEAD - 2, "good-tint", radius=4)
        self.heading(box, x + 10, y)
        for number, arrow in enumerate(box.arrows):
            self.row(arrow, x, y + _row(box, number))
        if box.hidden_arrows:
            more = f"and {safe.count(box.hidden_arrows, 'more pointer')}"
            canvas.text(x + 10, y + _row(box, len(box.arrows)), more, "muted", 11)

    def heading(self, box: Box, x: float, y: float) -> None:
        room = BOX_WIDTH - 20
        aside, style, size = box.address, "muted mono", 10
        if box.repeats > 1:
            aside, style, size = f"× {safe.number(box.repeats)}", "ink bold", 12
        elif text_width(box.name, 13) + text_width(aside, size) + 8 > room:
            aside = ""  # the name matters more than the address
        self.canvas.text(x + room, y + 15, aside, style, size, "end", room / 2)
        name_style = "muted mono bold struck" if box.freed else "ink mono bold"
        self.canvas.text(x, y + 15, box.name, name_style, 13, room=room - text_width(aside, size))
        self.canvas.text(x, y + 32, box.facts, "ink" if box is self.scene.actor else "muted", 11, room=room + 20)
        if box.status:
            colour = "bad" if box.refused else "ink" if box.freed else "warn"
            self.canvas.text(x, y + 49, box.status, f"{colour} bold", 11, room=room + 12)

    def row(self, arrow: Arrow, x: float, y: float) -> None:
        canvas, colour = self.canvas, _colour(arrow)
        if arrow.fault:
            canvas.box(x + 1.5, y - ROW / 2, BOX_WIDTH - 3, ROW - 1.5, "bad-tint", radius=3)
        canvas.line((x + 1, y - ROW / 2), (x + BOX_WIDTH - 1, y - ROW / 2), "rule-line")
        remark = f"✗ {arrow.remark}" if arrow.fault else arrow.remark
        repeats = f" ×{safe.number(arrow.repeats)}" if arrow.repeats > 1 else ""
        aside = remark or f"→ {safe.line(arrow.target.name if arrow.target else '', 16)}"
        canvas.text(x + BOX_WIDTH - 10, y, aside, f"{colour} bold" if remark else "muted", 11, "end")
        room = BOX_WIDTH - 20 - text_width(aside, 11)
        canvas.text(x + 10, y, arrow.label + repeats, "ink mono", 12, room=room)

    def arrow(self, box: Box, y: float, arrow: Arrow) -> None:
        target, colour, canvas = arrow.target, _colour(arrow), self.canvas
        style, pen = (f"{colour}-line dashed", 2.2) if arrow.remark else (f"{colour}-line", 1.5)
        across = target is None or target.on_host != box.on_host
        start = (self.edge(box, across), y)
        if target is None:
            self.loose_end(start, 1 if box.on_host else -1, arrow)
        elif across:
            middle = self.curve(start, (self.edge(target, True), self.tops[target] + HEAD / 2), style, colour, pen)
            if arrow.fault:
                self.mark(middle)
        else:
            out = -1 if box.on_host else 1
            reach = out * (22 + LANE * self.lanes[target, bool(arrow.fault)])
            end = self.tops[target] + HEAD / 2
            turn = 6 if end > y else -6
            route = f"h{reach - 6 * out}q{6 * out} 0 {6 * out} {turn}V{end - turn}q0 {turn} {-6 * out} {turn}"
            canvas.path(f"M{start[0]} {y}{route}H{start[0] + 8 * out}", style, pen)
            canvas.arrowhead((start[0] + out, end), -out, colour)
            if arrow.fault:
                self.mark((start[0] + reach, (y + end) / 2))
        canvas.box(start[0] - 3.5, y - 3.5, 7, 7, colour, radius=4)

    def mark(self, point: Point) -> None:
        """Bad arrows that run close together share one cross."""
        if all(math.dist(point, other) > 2 * ROW for other in self.faults):
            self.faults.append(point)

    def loose_end(self, start: Point, heading: int, arrow: Arrow) -> None:
        """A pointer into no known block ends in the gap, at its address."""
        if arrow.address:
            x, y = start[0] + heading * (PADDING + 4), start[1]
            self.canvas.line(start, (x - 8 * heading, y), f"{_colour(arrow)}-line", 2)
            self.canvas.arrowhead((x, y), heading, _colour(arrow))
            anchor: Anchor = "start" if heading > 0 else "end"
            self.canvas.text(x + 3 * heading, y, hex(arrow.address), f"{_colour(arrow)} mono", 10, anchor, GAP + 8)

    def curve(self, start: Point, tip: Point, style: str, colour: str, pen: float) -> Point:
        """An arrow across the gap. Returns its middle."""
        heading = 1 if tip[0] > start[0] else -1
        x = (start[0] + tip[0]) / 2
        self.canvas.path(
            f"M{start[0]} {start[1]}C{x} {start[1]} {x} {tip[1]} {tip[0] - 8 * heading} {tip[1]}", style, pen
        )
        self.canvas.arrowhead(tip, heading, colour)
        return x, (start[1] + tip[1]) / 2

    def copy(self) -> None:
        """A broad band, since bytes that move must not look like a pointer."""
        origin, subject = self.scene.origin, self.scene.subject
        if self.step.action != "copy" or not (origin and subject):
            return
        start, tip = ((self.edge(box, True), self.tops[box] + 9) for box in (origin, subject))
        colour = "bad" if self.step.failed else "muted"
        band = "bad-tint-line" if self.step.failed else "rule-line"
        if origin.on_host != subject.on_host:
            x, y = self.curve(start, tip, band, colour, 8)
        else:
            out = 1 if origin.on_host else -1
            bend = start[0] + 80 * out
            self.canvas.path(
                f"M{start[0]} {start[1]}C{bend} {start[1]} {bend} {tip[1]} {tip[0] + 8 * out} {tip[1]}", band, 8
            )
            self.canvas.arrowhead(tip, -out, colour)
            x, y = start[0] + 64 * out, (start[1] + tip[1]) / 2
        label = "✗ copy failed" if self.step.failed else "copy"
        width = text_width(label, 11) + 12
        self.canvas.box(x - width / 2, y - 10, width, 20, f"paper {colour}-line", radius=10)
        self.canvas.text(x, y, label, f"{colour} bold", 11, "middle")


def _colour(arrow: Arrow) -> str:
    if arrow.fault:
        return "bad"
    return "muted" if arrow.target is None else "warn" if arrow.target.freed else "good"


def draw_scene(scene: Scene, step: Step) -> str:
    return _Drawing(scene, step).draw()
