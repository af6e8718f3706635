"""Programs that probe the corners of CuPy and CUDA print what they printed on a GPU."""

import re

import pytest

from tests.programs.support import FOLDER, names, source

RECORDED = dict(
    re.findall(r"^=== (\w+)\.py\n(.*?)(?=^===|\Z)", (FOLDER / "hardware/h200.txt").read_text(), re.S | re.M)
)
# These two do something wrong on purpose, and catch the error.
FINDINGS = {"argument_types": ["argument-mismatch"], "recursion_stack": ["crash"]}


@pytest.mark.parametrize("name", [name.removeprefix("hardware/") for name in names("hardware")])
def test_program_prints_what_the_gpu_did(runner, name):
    run = runner.run(source(f"hardware/{name}"), "emulator")
    assert (run.stdout, run.error) == (RECORDED[name], None)
    assert [finding.kind for finding in run.findings] == FINDINGS.get(name, [])
