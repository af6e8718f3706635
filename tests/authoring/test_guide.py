"""Types the commands of docs/authors.md into a shell, as an instructor would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from nbgrader.api import Gradebook

GUIDE = Path(__file__).parents[2] / "docs" / "authors.md"


@pytest.mark.sandbox
def test_the_guide_leads_to_a_graded_lesson(tmp_path):
    commands = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    script = "\n".join([f'clinic() {{ {shlex.quote(sys.executable)} -m cuda_clinic "$@"; }}', *commands])

    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
    with Gradebook(f"sqlite:///{tmp_path}/my-course/gradebook.db") as gradebook:
        scores = {name: gradebook.find_submission("20-scaling", name).code_score for name in ("solved", "untouched")}
    assert scores == {"solved": 2, "untouched": 0}
