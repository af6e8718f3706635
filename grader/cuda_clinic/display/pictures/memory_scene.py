"""What the pointer map shows at one step of a trace: boxes and arrows, with repeats folded into one."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from cuda_clinic.display import safe
from cuda_clinic.trace import Block, Launch, Pointer, Step, Trace

FOLD_FROM = 3  # fewer alike blocks than this keep their own boxes
BOXES_A_SIDE = 7
ARROWS_A_BOX = 10
FAULTS = {
    "host-pointer": "host address",
    "device-pointer-on-host": "device address",
    "use-after-free": "freed memory",
    "invalid-pointer": "wild address",
    "out-of-bounds": "out of bounds",
}


@dataclass(eq=False)
class Box:
    """Running code, a block, or several alike blocks."""

    name: str
    facts: str
    on_host: bool
    address: str = ""
    repeats: int = 1
    freed: str = ""  # when, in words
    leaked: str = ""  # in words
    refused: bool = False  # this step tried to free it, and failed
    arrows: list["Arrow"] = field(default_factory=list)
    hidden_arrows: int = 0

    @property
    def status(self) -> str:
        if self.refused:
            return f"✗ already {self.freed}" if self.freed else "✗ not freed: the call was refused"
        return self.freed or self.leaked


@dataclass(frozen=True)
class Arrow:
    label: str
    target: Box | None
    address: int
    repeats: int
    fault: str  # in words; empty when the pointer is sound

    @property
    def remark(self) -> str:
        """What there is to say besides where it leads."""
        if self.target is None:
            return "null" if self.address == 0 else self.fault or "unknown"
        return self.fault or ("dangling" if self.target.freed else "")


@dataclass(frozen=True)
class Scene:
    boxes: list[Box]  # the actor first
    actor: Box | None  # the kernel of a launch, or the host's code when it touches device memory
    subject: Box | None  # what the step allocated, freed or copied to
    origin: Box | None  # what it copied from
    hidden: Counter[bool]  # blocks that found no room, by whether they are on the host


def is_bad(pointer: Pointer, step: Step) -> bool:
    """The host may rightly hold a device address, so that is a fault only at the step that follows one."""
    return bool(pointer.fault) and (pointer.fault != "device-pointer-on-host" or step.action == "access")


@dataclass
class _Memory:
    """The blocks met so far in order, when each was freed, and the pointers that each holds."""

    known: dict[int, Block]
    met: dict[int, Block] = field(default_factory=dict)
    freed: dict[int, int | None] = field(default_factory=dict)
    held: dict[int | None, list[Pointer]] = field(default_factory=dict)  # under None, the kernel's arguments
    fields: dict[int | None, frozenset[str]] = field(default_factory=dict)  # these tell a table from its planes

    def apply(self, step: Step) -> None:
        ends = (end for pointer in step.pointers for end in (pointer.source, pointer.target))
        for mentioned in (step.source, step.block, *ends):
            if mentioned is not None and mentioned in self.known:
                self.met.setdefault(mentioned, self.known[mentioned])
        self.held.pop(None, None)
        if step.action == "access":  # the step says what the host holds now; earlier copies are out of date
            self.held = {holder: held for holder, held in self.held.items() if not self._is_on_host(holder)}
        if step.block is not None and not step.failed and step.action in ("copy", "free"):
            self.held.pop(step.block, None)
            if step.action == "free":
                self.freed.setdefault(step.block, step.line)
        found = defaultdict(list)
        for pointer in step.pointers:
            found[pointer.source].append(pointer)
        self.held.update(found)
        self.fields.update({holder: frozenset(each.label for each in held) for holder, held in found.items()})

    def _is_on_host(self, number: int | None) -> bool:
        return number in self.met and self.met[number].space == "host"

    def tidy(self, step: Step) -> None:
        """Forgets the host's pointers, temporaries and replaced arrays, unless this step or a pointer involves them."""
        involved = {step.block, step.source, *(pointer.target for held in self.held.values() for pointer in held)}
        self.held = {
            holder: [pointer if is_bad(pointer, step) else replace(pointer, fault="") for pointer in pointers]
            for holder, pointers in self.held.items()
            if holder in involved or step.action == "access" or not self._is_on_host(holder)
        }
        newest = {block.name: number for number, block in self.met.items() if block.name and block.space == "host"}
        kept = {*involved, *self.held, *(() if step.action == "access" else newest.values())}
        self.met = {number: block for number, block in self.met.items() if block.space != "host" or number in kept}


def block_name(block: Block | None) -> str:
    if block is None:
        return "unknown memory"
    return safe.line(block.name, 60) or (f"(from line {safe.bounded(block.line)})" if block.line else "(unnamed)")


def launch_shape(launch: Launch) -> str:
    """Such as "4×3 blocks of 16×16 threads"."""
    parts = []
    for extents, noun in ((launch.grid, "block"), (launch.block, "thread")):
        used = extents[: 3 if extents[2] != 1 else 2 if extents[1] != 1 else 1]
        parts.append(f"{safe.dimensions(used)} {noun}{'' if used == (1,) else 's'}")
    return " of ".join(parts)


def _without_indices(name: str) -> str:
    return re.sub(r"\[[^\[\]]*\]", "[…]", name[:200])


def _facts(blocks: list[Block]) -> str:
    first = blocks[0]
    alike = all(block.nbytes == first.nbytes for block in blocks)
    size = safe.count(first.nbytes if alike else sum(block.nbytes for block in blocks), "byte")
    if len(blocks) > 1:
        size += " each" if alike else " in all"
    dtype = first.dtype if all(block.dtype == first.dtype for block in blocks) else ""
    dtype = dtype if re.fullmatch(r"\w{0,16}", dtype) else "struct"
    shape = f"[{safe.dimensions(first.shape)}]" if dtype and alike and first.shape else ""
    special = first.space if first.space in ("managed", "pinned") else ""
    return " · ".join(filter(None, [special, dtype + shape, size]))


def _box(blocks: list[Block], memory: _Memory) -> Box:
    first, several = blocks[0], len(blocks) > 1
    freed = ""
    if first.id in memory.freed:
        line = memory.freed[first.id]
        freed = f"freed on line {safe.bounded(line)}" if line else "freed"
    born = f"from line {safe.bounded(first.line)}, " if first.line else ""
    return Box(
        name=_without_indices(block_name(first)) if several else block_name(first),
        facts=_facts(blocks),
        on_host=first.space in ("host", "pinned"),
        address="" if several else hex(safe.bounded(first.address, 0, (1 << 64) - 1)),
        repeats=len(blocks),
        freed=freed,
        leaked=f"leaked: {born}never freed" if first.leaked else "",
    )


def _fold_blocks(memory: _Memory) -> dict[int | None, Box]:
    """The box of each block."""
    alike = defaultdict(list)
    for block in memory.met.values():
        fate = (memory.freed.get(block.id, "live"), block.leaked)
        role = block.dtype if block.space == "host" else memory.fields.get(block.id)
        alike[block.space, _without_indices(block.name), block.line, role, fate].append(block)
    boxes: dict[int | None, Box] = {}
    for blocks in alike.values():
        for group in [blocks] if len(blocks) >= FOLD_FROM else [[block] for block in blocks]:
            boxes.update(dict.fromkeys((block.id for block in group), _box(group, memory)))
    return boxes


def _fold_arrows(memory: _Memory, boxes: dict[int | None, Box]) -> None:
    alike = defaultdict(list)
    for holder, pointers in memory.held.items():
        for pointer in pointers if holder in boxes else ():
            target = None if pointer.target is None else boxes.get(pointer.target)
            # Two arguments are two arrows, even when they have no names.
            alone = id(pointer) if holder is None else pointer.address == 0
            alike[boxes[holder], _without_indices(pointer.label), target, pointer.fault, alone].append(pointer)
    for (box, label, target, fault, _), pointers in alike.items():
        label = safe.line(label if len(pointers) > 1 else pointers[0].label, 60) or "pointer"
        repeats = sum(safe.bounded(pointer.count, 1) for pointer in pointers)
        address = safe.bounded(pointers[0].address, 0, (1 << 64) - 1)
        box.arrows.append(Arrow(label, target, address, repeats, FAULTS.get(fault) or safe.line(fault, 20)))


def _by_importance(boxes: list[Box], centre: list[Box]) -> list[Box]:
    """What the step is about, both ends of bad pointers, leaks, what the step reaches, then the newest."""
    bad = [end for box in boxes for arrow in box.arrows if arrow.fault for end in (box, arrow.target) if end]
    reached, seen = list(centre), set(centre)
    for box in reached:
        fresh = dict.fromkeys(arrow.target for arrow in box.arrows if arrow.target and arrow.target not in seen)
        reached += fresh
        seen.update(fresh)
    leaked = [box for box in boxes if box.leaked]
    live = [box for box in boxes if not box.freed]
    return list(dict.fromkeys([*centre, *bad, *leaked, *reached, *live[::-1], *boxes[::-1]]))


def _trim_arrows(box: Box, shown: set[Box]) -> None:
    drawable = [arrow for arrow in box.arrows if arrow.target is None or arrow.target in shown]
    kept = set(map(id, sorted(drawable, key=lambda arrow: not arrow.fault)[:ARROWS_A_BOX]))
    box.hidden_arrows = sum(arrow.repeats for arrow in box.arrows if id(arrow) not in kept)
    box.arrows = [arrow for arrow in box.arrows if id(arrow) in kept]


def _in_pointer_order(boxes: list[Box]) -> list[Box]:
    """Each box is followed by what it points to, so that arrows are short and run down the page."""
    placed: dict[Box, None] = {}

    def place(box: Box) -> None:
        placed[box] = None
        for arrow in box.arrows:
            if arrow.target and arrow.target not in placed:
                place(arrow.target)

    targets = {arrow.target for box in boxes for arrow in box.arrows}
    for box in sorted(boxes, key=lambda box: box in targets):
        place(box)
    return list(placed)


def _replay(trace: Trace, index: int) -> _Memory:
    memory = _Memory({block.id: block for block in trace.blocks})
    for earlier in trace.steps[: index + 1]:
        memory.apply(earlier)
    if index == len(trace.steps) - 1:  # a long run may have left out the steps that made its leaks
        memory.met |= {block.id: block for block in trace.blocks if block.leaked}
    memory.tidy(trace.steps[index])
    return memory


def _actor(step: Step, subject: Box | None) -> Box | None:
    if step.launch:
        return Box(f"kernel {safe.line(step.launch.kernel, 60)}", launch_shape(step.launch), on_host=False)
    if step.action == "access" and subject:
        reach = Arrow("access", subject, 0, 1, FAULTS["device-pointer-on-host"])
        return Box("host code", f"line {safe.bounded(step.line)}" if step.line else "", on_host=True, arrows=[reach])
    return None


def scene_at(trace: Trace, index: int) -> Scene:
    """Memory just after step `index`."""
    memory, step = _replay(trace, index), trace.steps[index]
    boxes = _fold_blocks(memory)
    subject, origin = boxes.get(step.block), boxes.get(step.source)
    if subject:
        subject.refused = step.action == "free" and step.failed
    if actor := _actor(step, subject):
        boxes[None] = actor
    _fold_arrows(memory, boxes)

    centre = [box for box in (actor, subject, origin) if box]
    in_order = list(dict.fromkeys([*([actor] if actor else []), *(boxes[met] for met in memory.met)]))
    ranked = _by_importance(in_order, centre)
    shown = {box for side in (True, False) for box in [b for b in ranked if b.on_host == side][:BOXES_A_SIDE]}
    hidden: Counter[bool] = Counter()
    for box in in_order:
        if box in shown:
            _trim_arrows(box, shown)
        else:
            hidden[box.on_host] += box.repeats
    return Scene(_in_pointer_order([box for box in in_order if box in shown]), actor, subject, origin, hidden)
