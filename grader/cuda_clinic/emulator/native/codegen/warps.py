"""What shuffles, votes, matches and reductions give, once all the lanes that their masks name have come."""

from collections.abc import Callable

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.arithmetic.operation import PRED, S32, U32
from cuda_clinic.emulator.execute.operands import Undecodable, dtype_of
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.native.codegen.integers import BINARY
from cuda_clinic.emulator.native.codegen.ir import Value
from cuda_clinic.emulator.native.codegen.records import CHANGE, Record
from cuda_clinic.emulator.native.codegen.registers import Registers


def exchange(registers: Registers, instruction: ptx.Instruction, team: Value) -> list[Value]:
    """`team` has, for each lane, the lanes that take part with it."""

    def source(dtype: np.dtype, position: int = 1) -> Value:
        return registers.read(instruction.operands[position], dtype)

    team = team.spread()
    match instruction.opcode, [each for each in instruction.modifiers if each != "sync"]:
        case "bar", ["warp"]:
            return []
        case "shfl", [mode, _]:
            return _shuffle(registers, mode, team, source(U32), source(S32, 2) & 31, source(S32, 3))
        case "vote", [mode, _]:
            ayes = team & source(PRED).mask()
            return [{"ballot": ayes, "any": ayes.ne(0), "all": ayes.eq(team), "uni": ayes.eq(0) | ayes.eq(team)}[mode]]
        case "match", [mode, kind]:
            values = source(dtype_of(kind))
            same = _fold(
                team, values, team.like(0), lambda lane, found, value: found | values.eq(value).astype(U32) << lane
            )
            return [same if mode == "any" else same.eq(team).choose(same, 0), same.eq(team)]
        case "redux", [mode, kind] if mode in BINARY and kind != "f32":
            values = source(dtype_of(kind))
            start = values.like(0) if mode in ("add", "xor") else values
            return [_fold(team, values, start, lambda lane, total, value: BINARY[mode](total, value))]
    raise Undecodable


def _shuffle(registers: Registers, mode: str, team: Value, values: Value, choice: Value, control: Value) -> list[Value]:
    """A lane that asks for the value of an absent one gets zero."""
    lanes, segment = registers.code.lane_numbers().view(S32), control >> 8 & 31
    limit = lanes & segment | control & 31 & ~segment
    picked = lanes & segment | choice & ~segment
    source = {"idx": picked, "up": lanes - choice, "down": lanes + choice, "bfly": lanes ^ choice}[mode]
    in_range = source >= limit if mode == "up" else source <= limit
    source = in_range.choose(source, lanes).bits & 31
    table = Record(CHANGE, registers.context.address_of("change")).address_of("values")
    table.store(values.spread())
    return [(team >> source & 1).eq(0).choose(0, table.gather(source * 4, U32)), in_range]


def _fold(team: Value, values: Value, start: Value, include: Callable[[Value, Value, Value], Value]) -> Value:
    """For each lane, `include` applied for every lane of its team, with its number, the result so far and its value."""
    code = team.code
    with code.loop(code.constant(0, U32), start.spread()) as loop:
        lane, result = loop.values
        result = (team >> lane & 1).eq(0).choose(result, include(lane, result, values.lane(lane)))
        with code.when(lane < WARP - 1):
            loop.repeat(lane + 1, result)
    return result
