"""The pointer map: which memory each pointer leads to, at any step of a run."""

from cuda_clinic.display import safe, wording
from cuda_clinic.display.pictures.assignments import Assignment
from cuda_clinic.display.pictures.memory_scene import Arrow, Box, Scene, block_name, is_bad, scene_at
from cuda_clinic.display.pictures.picture import Picture
from cuda_clinic.display.pictures.pointer_drawing import draw_scene
from cuda_clinic.trace import Step, Trace

ASSIGNED = "Only the variable changes. No byte is copied, and the allocation stays, under the name that it had."


def key_step(trace: Trace) -> int:
    """The step that best shows what went wrong; failing that the last launch, or else the last step."""
    leaks = any(block.leaked for block in trace.blocks)  # they stand out only once the rest is freed

    def merit(index: int) -> tuple[int, int]:
        step = trace.steps[index]
        bad = any(is_bad(pointer, step) for pointer in step.pointers)
        if step.launch and bad:
            return 4, -index
        if step.failed or bad:
            return 3 if step.failed else 2, -index
        return bool(step.launch) and not leaks, index

    return max(range(len(trace.steps)), key=merit, default=0)


def _step_text(trace: Trace, step: Step) -> str:
    blocks = {block.id: block for block in trace.blocks}
    subject, origin = (
        f"`{block_name(blocks[end])}`" if end is not None and end in blocks else "unknown memory"
        for end in (step.block, step.source)
    )
    if isinstance(step, Assignment):
        return f"assign to the variable {subject}"
    size = safe.count(step.nbytes, "byte")
    action = {
        "allocate": f"allocate {subject}" if step.block in blocks else f"allocate {size}",
        "copy": f"copy {size}{f' from {origin}' if step.source is not None else ''} to {subject}",
        "launch": f"launch `{safe.line(step.launch.kernel, 60)}`" if step.launch else "launch",
        "free": f"free {subject}",
        "wait": "wait for the device",
        "access": f"the host reaches into {subject}",
    }[step.action]
    if step.launch and not step.launch.ran:
        return f"{action} (refused)"
    # A launch that ran has failed when it has a finding, even if the program saw no error.
    return f"{action} ({'faulty' if step.launch else 'failed'})" if step.failed else action


def _times(repeats: int) -> str:
    return f" ×{safe.number(repeats)}" if repeats > 1 else ""


def _arrow_text(arrow: Arrow) -> str:
    target = arrow.target
    end = f"{target.name} on the {'host' if target.on_host else 'device'}" if target else hex(arrow.address)
    remark = f"  ✗ {arrow.remark}" if arrow.fault else f"  ({arrow.remark})" if arrow.remark else ""
    return f"    {arrow.label}{_times(arrow.repeats)} → {end}{remark}"


def _box_text(box: Box) -> list[str]:
    head = f"  {box.name}{_times(box.repeats)}: {' · '.join(filter(None, [box.facts, box.status]))}"
    more = [f"    and {safe.count(box.hidden_arrows, 'more pointer')}"] if box.hidden_arrows else []
    return [head, *map(_arrow_text, box.arrows), *more]


def _scene_text(scene: Scene) -> str:
    lines = []
    for on_host, side in ((True, "Host"), (False, "Device")):
        rows = [row for box in scene.boxes if box.on_host == on_host for row in _box_text(box)]
        if scene.hidden[on_host]:
            rows.append(f"  and {safe.count(scene.hidden[on_host], 'more allocation')}")
        lines += [side, *(rows or ["  nothing yet"])]
    return "\n".join(lines)


def pointer_map(trace: Trace, step: int | None = None, source: str = "") -> Picture:
    """Memory just after `trace.steps[step]`, by default the key step."""
    steps = trace.steps or (Step("wait", None),)
    index = key_step(trace) if step is None else safe.bounded(step, 0, len(steps) - 1)
    scene = scene_at(Trace(trace.blocks, steps), index)
    moment = f"step {index + 1} of {len(steps)}: {_step_text(trace, steps[index])}" if trace.steps else "no steps"
    omitted = f"This run was long: {safe.count(trace.omitted_steps, 'step')} went unrecorded."
    return Picture(
        "pointers",
        f"Pointer map, {moment}",
        draw_scene(scene, steps[index]),
        _scene_text(scene),
        wording.quote(source, steps[index].line),
        ASSIGNED if isinstance(steps[index], Assignment) else omitted if trace.omitted_steps > 0 else "",
        index,
    ).with_file_names(source)
