"""Compiled code against the NumPy executor, on generated kernels that no GPU has recorded, and on other processors."""

from math import prod
from unittest.mock import Mock

import llvmlite.binding as llvm
import numpy as np
import pytest

from cuda_clinic.emulator import Device, Limits
from cuda_clinic.emulator.native.codegen.translate import translate
from cuda_clinic.emulator.native.large import LargeLaunch
from tests.differential.case import PRELUDE, Case
from tests.differential.families import cooperation, programs
from tests.emulator.support import Launched, load

ALL_KINDS = programs.INTEGERS + programs.FLOATS * 2
STEPS = [cooperation._scan, cooperation._generic_pointer, cooperation._masked_collective, cooperation._private_atomic]


def generated(name):
    if name.startswith("together"):
        code, details = cooperation._kernel(name, STEPS)
        return Case(source=PRELUDE + cooperation.TABLES + code, **details)
    plan = {"straight": programs._straight, "branching": programs._branching, "array": programs._with_array}
    return programs._case(name, ALL_KINDS, plan[name.partition("_")[0]], debug=False)


def results(case, blocks):
    run = Launched(
        case.source.replace(f"void {case.name}(", "void k("),
        case.grid,
        case.block,
        device=Device(limits=Limits(blocks=blocks)),
        options={"shared_bytes": case.shared_bytes},
        given=np.array(case.inputs, np.uint64),
        out=np.zeros((len(case.rows), prod(case.grid + case.block)), np.uint64),
    )
    assert (run.device.coverage.checked == 0) == (blocks == "sample")
    return [row.normalised(words).tolist() for row, words in zip(case.rows, run["out"], strict=True)]


@pytest.mark.parametrize("processor", ["this", "plain"])
@pytest.mark.parametrize("kind", ["straight", "branching", "array", "together"])
def test_both_executors_give_the_same_bits(kind, processor, monkeypatch):
    monkeypatch.setattr(LargeLaunch, "_check_sample", lambda self, sample: False)
    if processor == "plain":  # without wide vectors, gathers or fused multiply-adds, where those are optional
        monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "")
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: Mock(flatten=lambda: ""))
    case = generated(f"{kind}_{processor}")
    assert results(case, "sample") == results(case, "all")


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"])
def test_the_code_suits_either_kind_of_processor(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    case = generated("together_anywhere")
    module = llvm.parse_assembly(translate(load(Device(), case.source).kernels[case.name]).text)
    assert llvm.Target.from_triple(triple).create_target_machine(opt=0).emit_object(module).startswith(b"\x7fELF")
