"""Turns a kernel into one function that runs a warp until its lanes have ended or must wait.

The basic blocks become *steps*, in the order in which the NumPy executor ranks them. Each step has a mask, in the
warp's state, of the lanes that stand before it. The function goes through the steps in order and skips those whose
masks are empty, so lanes reconverge as early as they can. A loop jumps back, unless it may be waiting for another
thread: then its lanes stay where they are until the warp's next turn. A call is written out in place.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.arithmetic.operation import PRED, U32, U64
from cuda_clinic.emulator.events import Request
from cuda_clinic.emulator.execute.calls import CALL_SHIFT, VARIABLE_SHIFT, local_variables
from cuda_clinic.emulator.execute.decode import cost_of
from cuda_clinic.emulator.execute.operands import Operands, Undecodable, items_of
from cuda_clinic.emulator.flow.graph import BARRIER_OPCODES, WARP_OPCODES, Node, Site
from cuda_clinic.emulator.flow.idioms import loop_facts
from cuda_clinic.emulator.flow.values import names_in
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.native.codegen.access import WORD, note_trouble
from cuda_clinic.emulator.native.codegen.blocks import FIRST_MASK, is_out_of_steps, write_scheduler
from cuda_clinic.emulator.native.codegen.instructions import Instructions
from cuda_clinic.emulator.native.codegen.ir import Function, Module, Value, unsigned
from cuda_clinic.emulator.native.codegen.records import CONTEXT, WARP_STATE, Record, Trouble
from cuda_clinic.emulator.native.codegen.registers import Layout, Registers, Scope
from cuda_clinic.emulator.native.codegen.warps import exchange
from cuda_clinic.emulator.storage import POISON, Region

_MOST_INSTRUCTIONS = 20_000  # past so many, no further call is written out
_MOST_WAITS = 256  # turns in a row at which lanes that a mask names have not come


@dataclass
class Translation:
    text: str = ""
    state_bytes: int = 0  # of one warp
    sites: list[tuple[Request, int]] = field(default_factory=list)  # each with its distance
    parameters: dict[str, int] = field(default_factory=dict)  # offsets among the arguments
    parameter_bytes: int = 0
    parameter_regions: list[Region] = field(default_factory=list)  # of those whose address the kernel takes
    local_regions: list[Region] = field(default_factory=list)
    local_bytes: int = 0  # of one thread
    omitted: list[str] = field(default_factory=list)  # the instructions at which a block is given up

    @property
    def requests(self) -> list[Request]:
        return [request for request, _ in self.sites]


def translate(kernel: Kernel) -> Translation:
    result, module = Translation(), Module()
    for parameter in kernel.function.params:
        result.parameters[parameter.name] = result.parameter_bytes
        result.parameter_bytes += round_up(parameter.size, 16)
    layout = Layout(result.parameters)
    warp = module.function(
        "run_warp", None, [WORD, WORD], lambda *given: _Translator(kernel, result, layout, *given).write()
    )
    write_scheduler(module, warp, layout.nbytes)
    result.text, result.state_bytes = module.text(), layout.nbytes
    return result


def _address_taken(kernel: Kernel) -> set[str]:
    """The names that a function pointer may lead to. A pointer can come from another kernel of the module."""
    tree = kernel.module.tree
    moves = (each for function in tree.functions.values() for each in function.body if each.opcode != "call")
    names = {operand.name for each in moves for operand in each.operands if isinstance(operand, ptx.Symbol)}
    return names | {link.symbol for variable in tree.variables.values() for link in variable.relocations}


class _Translator:
    def __init__(
        self, kernel: Kernel, result: Translation, layout: Layout, code: Function, context: Value, state: Value
    ) -> None:
        self._kernel, self._result, self._layout, self._code = kernel, result, layout, code
        self._context, self._state = Record(CONTEXT, context), Record(WARP_STATE, state)
        self._masks: dict[Hashable, int] = {}
        self._labels: dict[Hashable, str] = {}
        self._after_barriers: dict[int, str] = {}
        self._scopes = self._instructions = 0

    def write(self) -> None:
        code, scope = self._code, self._scope(self._kernel.name)
        first, dispatch = (scope, scope.operands.flow.nodes[0]), code.label()
        assert self._mask_offset(first) == FIRST_MASK
        code.jump(dispatch)
        self._function(scope, None)
        code.finish()
        code.start(dispatch)
        resume, self._state["resume"] = self._state["resume"], 0
        code.switch(resume, self._after_barriers)
        code.jump(self._labels[first])

    def _scope(self, name: str, caller: Scope | None = None, line: int | None = None) -> Scope:
        module, result = self._kernel.module, self._result
        scope = Scope(Operands(module, module.flow(name)), caller, line)
        for number, variable in enumerate(local_variables(scope.operands), start=1):
            address = (self._scopes << CALL_SHIFT) + (number << VARIABLE_SHIFT)
            if caller is None and variable.space == "param":
                region = Region(address, variable.size, result.parameters[variable.name])
                result.parameter_regions.append(region)
            else:
                region = Region(address, variable.size, result.local_bytes)
                result.local_regions.append(region)
                result.local_bytes += round_up(variable.size, 16)
            scope.regions[variable.name] = region
        self._scopes += 1
        self._instructions += len(scope.operands.flow.sites)
        return scope

    def _mask_offset(self, step: Hashable) -> int:
        if step not in self._masks:
            self._masks[step] = self._layout.take(4)
        return self._masks[step]

    def _send(self, step: Hashable, mask: Value) -> None:
        address = self._state.address + self._mask_offset(step)
        address.store(address.load(U32) | mask)

    @contextmanager
    def _step(self, step: Hashable, scope: Scope, line: int | None, cost: int = 0) -> Iterator[Registers]:
        code, context = self._code, self._context
        self._labels[step] = code.label()
        code.start(self._labels[step])
        address = self._state.address + self._mask_offset(step)
        mask = address.load(U32)
        with code.when(mask.ne(0)):
            address.store(mask.like(0))
            if cost:
                context["steps"] += cost
                context["lane_steps"] += mask.apply("ctpop").astype(U64) * cost
            try:
                yield Registers(self._layout, scope, context, self._state, mask)
            except Undecodable:
                self._give_up(line or scope.line)

    def _give_up(self, line: int | None) -> None:
        note_trouble(self._context, Trouble.OTHER, line=line or 0)
        self._code.finish()

    def _function(self, scope: Scope, after: Hashable | None) -> None:
        """`after` is the step that a `ret` leads to."""
        flow = scope.operands.flow
        for node in flow.nodes:
            end = node.end
            opcode, line = end.instruction.opcode if end else "", next((s.line for s in node.sites if s.line), None)
            meets = opcode in WARP_OPCODES or (end is not None and "warp" in end.instruction.modifiers)
            callees = self._callees(scope, end) if end and opcode == "call" else {}
            with self._step((scope, node), scope, line, cost_of(node)) as registers:
                self._body(registers, node)
                if end and meets:
                    self._send((scope, end), registers.mask)
                elif end and opcode in BARRIER_OPCODES:
                    self._arrive(registers, end)
                elif end and opcode == "call":
                    self._call(registers, end, callees)
                else:
                    self._leave(registers, node, after)
            if end and meets:
                self._meet(scope, end)
            elif end and opcode in BARRIER_OPCODES:
                self._pass_barrier(scope, end)
            for callee in callees.values():
                self._function(callee, (scope, node.successors[0]))

    def _body(self, registers: Registers, node: Node) -> None:
        scope, code = registers.scope, self._code
        flow, instructions = scope.operands.flow, Instructions(registers, self._result.sites)
        if node is flow.nodes[0]:
            for name in sorted(flow.unset):
                dtype = unsigned(scope.operands.register_type(name))
                registers.write(ptx.Register(name), code.constant(0 if dtype == PRED else POISON << 32 | POISON, dtype))
            for parameter in flow.function.params:
                if scope.caller and parameter.name in scope.regions:
                    instructions.copy_to_local(flow.sites[0], parameter)
        for site in node.body:
            try:
                instructions.write(site)
            except Undecodable:
                self._result.omitted.append(site.instruction.name)
                raise
        if instructions.may_fail:
            with code.when(self._context["trouble"].ne(0)):
                code.finish()
        later = [flow.live[successor] for successor in node.successors]
        meets = node.end is not None and node.end.instruction.opcode in WARP_OPCODES | BARRIER_OPCODES
        registers.write_back(set(flow.reads[node.end] if node.end and meets else ()).union(*later))

    def _leave(self, registers: Registers, node: Node, after: Hashable | None) -> None:
        code, scope, mask = self._code, registers.scope, registers.mask
        targets = [(scope, successor) for successor in node.successors]
        match node.end and node.end.instruction:
            case None if node.repeats:
                facts = loop_facts(scope.operands.flow, node.repeats)
                self._send(targets[0], mask)
                with code.when(is_out_of_steps(self._context)):
                    thread = self._context["first_thread"] + mask.lowest_bit().astype(U64)
                    note_trouble(self._context, Trouble.LONG, line=facts.line or scope.line or 0, thread=thread)
                    code.finish()
                if not facts.polls:
                    code.jump(self._labels[targets[0]])
            case None | ptx.Instruction("bra", _, _, None):
                self._send(targets[0], mask)
            case ptx.Instruction("bra", _, _, ptx.Register() | ptx.Negated() as guard):
                taken = registers.read(guard, PRED).mask()
                self._send(targets[0], mask & taken)
                self._send(targets[1], mask & ~taken)
            case ptx.Instruction("brx", _, (index, _)):
                choices = registers.read(index, U32)
                self._refuse_if(registers, (choices >= len(targets)).mask() & mask)
                for number, target in enumerate(targets):
                    self._send(target, choices.eq(number).mask() & mask)
            case ptx.Instruction("ret") if after:
                self._send(after, mask)
            case ptx.Instruction("ret" | "exit"):
                self._state["alive"] &= ~mask
                self._finish_if_all_wait()
            case _:
                raise Undecodable

    def _refuse_if(self, registers: Registers, lanes: Value) -> None:
        with self._code.when(lanes.ne(0)):
            self._give_up(registers.scope.line)

    def _finish_if_all_wait(self) -> None:
        with self._code.when(self._state["alive"].eq(self._state["waiting"])):
            self._code.finish()

    def _callees(self, scope: Scope, site: Site) -> dict[int, Scope]:
        """By address, the functions that a call may enter. The driver's, and recursive calls, are left out."""
        module, (results, callee, arguments) = self._kernel.module, site.instruction.operands
        names = {callee.name} if isinstance(callee, ptx.Symbol) else _address_taken(self._kernel)
        outer: Scope | None = scope
        while outer:
            names, outer = names - {outer.operands.flow.function.name}, outer.caller
        given = [scope.operands.parameters.get(name) for group in (arguments, results) for name in names_in(group)]
        callees = {}
        for address, name in module.functions.items():
            function = module.tree.functions[name]
            own = (*function.params, *function.returns)
            fits = [each.size for each in own] == [each and each.size for each in given]
            if name in names and fits and self._instructions < _MOST_INSTRUCTIONS:
                inner = callees[address] = self._scope(name, scope, site.line or scope.line)
                inner.borrowed = {a.name: (scope, b.name) for a, b in zip(own, given, strict=True) if b}
        if not callees:
            self._result.omitted.append(f"call {next(names_in(callee))}")
        return callees

    def _call(self, registers: Registers, site: Site, callees: dict[int, Scope]) -> None:
        rest, addresses = registers.mask, registers.read(site.instruction.operands[1], U64)
        for address, callee in callees.items():
            chosen = addresses.eq(address).mask()
            self._send((callee, callee.operands.flow.nodes[0]), rest & chosen)
            rest &= ~chosen
        self._refuse_if(registers, rest)

    def _arrive(self, registers: Registers, site: Site) -> None:
        """Only barriers for the whole block are compiled."""
        state, instruction, mask = self._state, site.instruction, registers.mask
        counts = "red" in instruction.modifiers
        if {"arrive", "cluster"} & {*instruction.modifiers} or len(instruction.operands) != 1 + 2 * counts:
            self._result.omitted.append(instruction.name)
            raise Undecodable
        barrier = self._mask_offset((registers.scope, site))
        self._refuse_if(registers, state["barrier"].ne(barrier).choose(state["waiting"], 0))
        state["barrier"], state["waiting"] = barrier, state["waiting"] | mask
        if counts:
            state["ayes"] |= registers.read(instruction.operands[2], PRED).mask() & mask
        self._finish_if_all_wait()

    def _pass_barrier(self, scope: Scope, site: Site) -> None:
        modifiers = site.instruction.modifiers
        with self._step((scope, site), scope, site.line) as registers:
            if "red" in modifiers:
                votes, voters = self._context["votes"].spread(), self._context["voters"]
                results = {"popc": votes.astype(U32), "and": votes.eq(voters), "or": votes.ne(0)}
                registers.write(site.instruction.operands[0], results[modifiers[modifiers.index("red") + 1]])
            self._go_on(registers, site)
        self._after_barriers[self._masks[scope, site]] = self._labels[scope, site]

    def _meet(self, scope: Scope, site: Site) -> None:
        """Lanes wait here while a living lane that they name is elsewhere. It may yet come, or end."""
        code, instruction = self._code, site.instruction
        with self._step((scope, site), scope, site.line) as registers:
            if "sync" not in instruction.modifiers:
                raise Undecodable
            mask, named = registers.mask, registers.read(instruction.operands[-1], U32)
            self._refuse_if(registers, (named >> code.lane_numbers() & 1).eq(0).mask() & mask)
            waits = ((named & self._state["alive"] & ~mask).ne(0).mask() & mask).ne(0)
            with code.when(waits):
                self._send((scope, site), mask)
                self._context["waits"] += 1
                self._refuse_if(registers, self._context["waits"] > _MOST_WAITS)
            with code.when(~waits):
                self._context["waits"] = 0
                results = exchange(registers, instruction, named & mask)
                for target, result in zip(items_of(instruction.operands[0]), results, strict=False):
                    registers.write(target, result)
                self._go_on(registers, site)

    def _go_on(self, registers: Registers, site: Site) -> None:
        (following,) = site.node.successors
        registers.write_back(registers.scope.operands.flow.live[following])
        self._send((registers.scope, following), registers.mask)
