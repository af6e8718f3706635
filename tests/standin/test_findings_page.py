"""Each example in docs/findings.md gives the finding that it stands under, and no other."""

import re
from pathlib import Path

import pytest

from cuda_clinic.findings import KINDS
from cuda_clinic.runner import Limits, Runner

PAGE = (Path(__file__).parents[2] / "docs/findings.md").read_text()
OPENING = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
EXAMPLES = {
    kind: (OPENING if language == "python" else "%%cuda --cpp\n") + code
    for kind, language, code in re.findall(r"^### `([\w-]+)`.*?```(python|cpp)\n(.*?)```", PAGE, re.S | re.M)
}
IN_CPP = [pytest.param(kind, marks=pytest.mark.nvcc) for kind, code in EXAMPLES.items() if "--cpp" in code]


@pytest.mark.parametrize("kind", [*sorted(set(KINDS) - {"timeout", *(each.values[0] for each in IN_CPP)}), *IN_CPP])
def test_example(runner, kind):
    assert {finding.kind for finding in runner.run(EXAMPLES[kind], "emulator").findings} == {kind}


def test_endless_example():
    with Runner(Limits(seconds=2)) as impatient:
        (finding,) = impatient.run(EXAMPLES["timeout"], "emulator").findings
    assert finding.kind == "timeout"
    assert "kernel" in finding.headline
