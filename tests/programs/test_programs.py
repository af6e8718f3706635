"""Every fault is named on its line, and every correct program does what it did on a GPU, with no alarm."""

import json

import pytest

from cuda_clinic.findings import KINDS
from tests.programs.record import record
from tests.programs.snapshots import snapshot
from tests.programs.support import FOLDER, correct_form, expectation, names, source

RECORDED = json.loads((FOLDER / "recorded.json").read_text())["programs"]


def correct_outcome(programs, name):
    return programs[name].get("fixed") or programs[name]["as_is"]


@pytest.mark.parametrize("name", names("faulty"))
def test_fault_is_named(runner, name):
    text = source(name)
    run = runner.run(text, "emulator")
    line, kind = expectation(text)
    found = [
        (place, finding.kind)
        for finding in run.findings
        for place in (finding.line, *(finding.related_lines if finding.kind.endswith("race") else ()))
        if finding.severity == "error" or "a warning suffices" in text
    ]
    assert (line, kind) in found
    assert snapshot(run.findings) == (FOLDER / f"{name}.txt").read_text()


@pytest.mark.parametrize("name", names("clean") + names("faulty"))
def test_correct_program_does_what_the_gpu_did(runner, name):
    text = correct_form(name)
    run = runner.run(text, "emulator")
    lenient = "warnings allowed" in text.partition("\n")[0]
    assert [each for each in run.findings if each.severity == "error" or not (lenient or each.kind == "leak")] == []
    assert {"stdout": run.stdout, "error": run.error or ""} == correct_outcome(RECORDED, name)


def test_every_kind_that_a_gpu_can_safely_run_has_a_program():
    covered = {expectation(source(name))[1] for name in names("faulty")}
    # docs/findings.md has tested examples of these. Only a C++ program can leave an error unread.
    assert set(KINDS) - covered == {"timeout", "unsupported", "unread-error"}


@pytest.mark.gpu
def test_recording_is_what_this_gpu_does():
    live = record(with_faults=False)
    assert {name: correct_outcome(live, name) for name in live} == {
        name: correct_outcome(RECORDED, name) for name in RECORDED
    }
