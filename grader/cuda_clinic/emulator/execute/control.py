"""Instructions that decide where threads go next: branches, jump tables, calls and traps."""

from collections.abc import Callable, Sequence

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.execute.builtins import BUILTINS
from cuda_clinic.emulator.execute.calls import Routine
from cuda_clinic.emulator.execute.execution import ILLEGAL_ADDRESS, LAUNCH_FAILURE
from cuda_clinic.emulator.execute.loops import Loops
from cuda_clinic.emulator.execute.operands import U32, U64, Operands, Undecodable, check_defined, items_of
from cuda_clinic.emulator.execute.parameters import as_rows
from cuda_clinic.emulator.execute.state import BasicBlock, End, Frame, Group
from cuda_clinic.emulator.flow.graph import Site, guard_register
from cuda_clinic.emulator.flow.values import names_in
from cuda_clinic.emulator.lanes import spread, where
from cuda_clinic.emulator.limits import Unsupported
from cuda_clinic.emulator.naming import source_name

_ILLEGAL_JUMP = "cudaErrorInvalidPc"
_SMALLEST_FRAME = 8  # bytes, for the address to return to


def jump(target: BasicBlock) -> End:
    def end(group: Group) -> Group:
        group.basic_block = target
        return group

    return end


def branch(site: Site, successors: Sequence[BasicBlock]) -> End:
    guard = guard_register(site.instruction)
    if guard is None:
        return jump(successors[0])
    name = guard.name
    if_true, if_false = successors[::-1] if isinstance(site.instruction.guard, ptx.Negated) else successors

    def end(group: Group) -> Group | None:
        if name in group.undefined:
            check_defined(group, site, "branch", [name])
        taken = group.registers[name]
        count = np.count_nonzero(taken)
        if count in (0, len(taken)):
            group.basic_block = if_true if count else if_false
            return group
        parts = group.part(where(taken), if_true), group.part(where(~taken), if_false)
        first, second = parts if if_true.rank < if_false.rank else parts[::-1]
        group.wave.schedule(second)
        return first

    return end


def jump_table(operands: Operands, site: Site, successors: Sequence[BasicBlock]) -> End:
    read, names = operands.reader(site.instruction.operands[0], U32), operands.flow.reads[site]

    def end(group: Group) -> None:
        check_defined(group, site, "branch", names)
        choices = spread(read(group), len(group.threads))
        for choice in np.unique(choices).tolist():
            if choice >= len(successors):
                message = "the kernel jumped to no code\nA `switch` got a value that the compiler had ruled out."
                group.wave.execution.stop(
                    "crash", group.line(site), message, group.threads[choices == choice], _ILLEGAL_JUMP
                )
            group.wave.schedule(group.part(where(choices == choice), successors[choice]))

    return end


def exit_threads(group: Group) -> None:
    group.wave.retire(group.threads)


def trap(site: Site) -> End:
    def end(group: Group) -> None:
        launch = group.wave.launch
        cause = "It reached a `trap`, as `__trap()` or a failed check inside a library does."
        if launch.kernel.syncs_grid and not launch.grid_workspace:
            cause = "A barrier across the whole grid needs a cooperative launch."
        message = f"the kernel stopped itself\n{cause}"
        group.wave.execution.stop("crash", group.line(site), message, group.threads, LAUNCH_FAILURE)

    return end


class Call:
    """A `call`: to a function of the module, through a pointer, or to the driver."""

    def __init__(
        self, operands: Operands, site: Site, following: BasicBlock, routine: Callable[[str], Routine]
    ) -> None:
        results, self._callee, arguments = site.instruction.operands
        self._results, self._arguments = list(names_in(results)), list(names_in(arguments))
        if not operands.parameters.keys() >= {*self._results, *self._arguments}:
            raise Undecodable
        if len(self._arguments) != len(items_of(arguments)):
            raise Undecodable
        self._operands = operands
        self._site = site
        self._following = following
        self._routine = routine

    def __call__(self, group: Group) -> Group | None:
        group.wave.own(Loops).check_steps(group)
        name = next(names_in(self._callee))
        if isinstance(self._callee, ptx.Register):
            self._through_pointer(group, name)
            return None
        return self._enter(group, name) if name in self._operands.module.tree.functions else self._builtin(group, name)

    def _through_pointer(self, group: Group, register: str) -> None:
        check_defined(group, self._site, "address", [register])
        addresses = spread(group.registers[register].view(U64), len(group.threads))
        for address in np.unique(addresses).tolist():
            part = group.part(where(addresses == address), group.basic_block, keep=group.registers)
            name = self._operands.module.functions.get(address)
            if name is None:
                message = "the kernel called through a bad function pointer\nNo device function has that address."
                group.wave.execution.stop(
                    "invalid-pointer", group.line(self._site), message, part.threads, _ILLEGAL_JUMP
                )
            group.wave.schedule(self._enter(part, name))

    def _enter(self, group: Group, name: str) -> Group:
        launch, execution = group.wave.launch, group.wave.execution
        routine, line = self._routine(name), group.line(self._site)
        execution.calls += 1
        frame = Frame(routine.flow, group.threads, group, self._results, line, (*group.key, execution.calls))
        if launch.kernel.is_recursive:
            _check_stack(group, frame)
        inner = Group(group.wave, frame, routine.entry, group.threads, {}, {})
        for parameter, argument in zip(routine.flow.function.params, self._arguments, strict=False):
            inner.set(parameter.name, self._take(group, argument), group.undefined.pop(argument, None))
        group.basic_block = self._following
        return routine.start(inner)

    def _take(self, group: Group, argument: str) -> np.ndarray:
        """The compiler stores nothing for an argument that is an empty struct."""
        rows = group.registers.pop(argument, None)
        return np.zeros((1, self._operands.parameters[argument].size), np.uint8) if rows is None else rows

    def _builtin(self, group: Group, name: str) -> Group:
        if name not in BUILTINS:
            raise Unsupported(f"the emulator cannot call `{name}`\nThe module does not define that function.")
        columns = []
        for argument in self._arguments:
            group.undefined.pop(argument, None)
            rows = spread(self._take(group, argument), len(group.threads))
            columns.append([int.from_bytes(row, "little") for row in map(bytes, rows)])
        results = BUILTINS[name](self._site, group, list(zip(*columns, strict=True)))
        for result in self._results:
            size = self._operands.parameters[result].size
            group.set(result, as_rows(np.array(results, np.int64))[:, :size])
        group.basic_block = self._following
        return group


def _check_stack(caller: Group, frame: Frame) -> None:
    """Frames have the sizes that the assembler gives them. Without its word, their variables alone are counted."""
    launch, function, depth = caller.wave.launch, frame.flow.function, len(frame.path) // 2
    least = sum(each.size for each in function.variables.values() if each.space == "local")
    frames = launch.kernel.module.assembled.frames
    # On an H100, a frame that the assembler gives as 88 bytes took 80. Rounding down fits every depth measured there.
    size = max(frames.get(function.name, least) // 16 * 16, _SMALLEST_FRAME)
    frame.stack = (caller.frame.stack or frames.get(launch.kernel.name, 0)) + size
    if frame.stack > launch.limits.stack and function.name in launch.kernel.recursive_functions:
        message = (
            "the kernel overflowed its stack\n"
            f"Calls are {depth:,} deep, and each call of `{source_name(function.name)}` takes about {size:,} bytes.\n"
            f"With the kernel's own variables, they need {frame.stack:,} bytes.\n"
            f"A thread's stack has {launch.limits.stack:,} bytes, as set by `cudaLimitStackSize`."
        )
        caller.wave.execution.stop("crash", frame.line, message, caller.threads, ILLEGAL_ADDRESS)
    if depth > launch.limits.call_depth:
        raise Unsupported(f"the emulator cannot follow calls more than {launch.limits.call_depth:,} deep", frame.line)
