"""The sample programs on the emulator, beside what a real GPU did with them."""

import re

import pytest

from cuda_clinic.runner import Cpp
from tests.cpp.record import record
from tests.cpp.samples import recorded, samples

pytestmark = pytest.mark.nvcc


def each(group):
    return pytest.mark.parametrize("sample", samples(group), ids=lambda sample: sample.name)


def run_sample(runner, sample, on="emulator"):
    return runner.run(sample.source, on, cpp=Cpp(options=tuple(sample.options)))


def ending(run):
    """As an exit status."""
    signals = {"Segmentation fault": -11, "Aborted": -6, None: 0}
    return signals[run.error] if run.error in signals else int(run.error.rpartition(" ")[2])


@each("clean")
def test_a_right_program_prints_what_the_gpu_printed(runner, sample):
    run = run_sample(runner, sample)
    assert [finding.message for finding in run.findings if finding.kind != "leak"] == []
    assert {"exit": ending(run), "stdout": run.stdout} == recorded(sample)


@each("codes")
def test_calls_fail_with_the_gpus_codes(runner, sample):
    run = run_sample(runner, sample)
    assert not run.unsupported
    assert run.stdout.splitlines() == recorded(sample)["stdout"].splitlines()


@each("faulty")
def test_a_fault_is_named_on_its_line(runner, sample):
    run = run_sample(runner, sample)
    assert sample.expected
    assert not {"unsupported", "timeout"} & {finding.kind for finding in run.findings}
    for line, kind, name in sample.expected:
        messages = [each.message for each in run.findings if (each.kind, each.line) == (kind, line)]
        assert messages, run.findings
        assert not name or re.search(rf"`[^`]*\b{name}\b[^`]*`", messages[0]), messages[0]
    if not sample.is_undefined:
        assert {"exit": ending(run), "stdout": run.stdout} == recorded(sample)


def test_there_are_enough_programs_with_a_record():
    assert len([sample for sample in samples() if "mended" not in sample.name and recorded(sample)]) >= 40


@pytest.mark.gpu
def test_the_record_is_what_this_gpu_does():
    now = record()
    assert [each.name for each in samples() if not each.is_undefined and now[each.name] != recorded(each)] == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["clean/device_lambda", "clean/order_of_printing", "faulty/stack_array_as_argument"])
def test_on_a_gpu_the_values_are_its_own_and_the_findings_the_emulators(runner, name):
    sample = next(each for each in samples() if each.name == name)
    run = run_sample(runner, sample, "gpu")
    assert (run.backend, {"exit": ending(run), "stdout": run.stdout}) == ("gpu", recorded(sample))
    found = [(each.line, each.kind) for each in run.findings if each.kind != "leak"]
    assert found == [expected[:2] for expected in sample.expected]
