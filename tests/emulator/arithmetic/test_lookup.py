"""The promises of `Operation`. Whether the values are the hardware's is for tests/differential to say."""

import functools

import numpy as np
import pytest

from cuda_clinic.emulator.arithmetic import lookup
from tests.differential.case import expand
from tests.differential.families.instructions import APPROXIMATE, EXACT
from tests.differential.seeded import Dice, values

LANES = 24


def find(name, paired=False):
    opcode, *modifiers = name.split(".")
    return lookup(opcode, tuple(modifiers), paired)


@functools.cache
def operand(dtype, position):
    kind = "pred" if dtype.kind == "b" else f"{'f' if dtype.kind == 'f' else 'u'}{8 * dtype.itemsize}"
    array = values(Dice(position), kind, LANES, edge_percent=60).astype(f"u{dtype.itemsize}").view(dtype)
    array.flags.writeable = False
    return array


def lanes_of(result):
    result = np.broadcast_to(result, LANES)
    return (np.where(np.isnan(result), np.nan, result) if result.dtype == float else result).tobytes()


def test_every_operation_keeps_its_types_broadcasts_and_leaves_its_sources_alone():
    names = [name for pattern in EXACT | APPROXIMATE for name in expand(pattern) if " " not in name]
    assert len(names) > 1000
    for name in names:
        operation = find(name)
        sources = [operand(dtype, position) for position, dtype in enumerate(operation.sources)]
        for short in range(len(sources)):
            one = sources[short][5:6]
            with np.errstate(all="ignore"):
                broadcast = operation.apply(*sources[:short], one, *sources[short + 1 :])
                repeated = operation.apply(*sources[:short], one.repeat(LANES), *sources[short + 1 :])
            assert (broadcast.dtype,) == operation.results, name
            assert lanes_of(broadcast) == lanes_of(repeated), name


@pytest.mark.parametrize(
    "name",
    ["ld.global.u32", "add", "add.f32.f32", "add.rs.f32", "add.sat.u32", "mul.s32", "mul.wide.s64", "setp.lo.f32"],
)
def test_what_is_not_understood_is_not_guessed(name):
    assert find(name) is None


def test_a_second_destination_must_be_one_that_the_instruction_has():
    assert len(find("setp.lt.s32", paired=True).results) == 2
    assert find("add.s32", paired=True) is None
    assert find("setp.lt.f16x2") is None
