"""The emulator, and a live GPU, against the recording. Each runs in its own process, which `import cupy` changes."""

import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.differential import recording
from tests.differential.__main__ import all_cases
from tests.differential.case import Case, Row

ROOT = Path(__file__).parents[2]
# Together these match every kernel once. Splitting them lets parallel test runs share the work.
PARTS = ["instructions_*", "library_*", "programs_[a-f]*", "programs_[!a-f]*", "cooperation_*"]


@pytest.mark.parametrize(
    ("backend", "pattern"),
    [
        *(("emulator", pattern) for pattern in PARTS),
        *(pytest.param("gpu", pattern, marks=pytest.mark.gpu) for pattern in PARTS),
        # Compiling takes a while, so this is every instruction and some of each other kind.
        ("compiled", "instructions_*"),
        ("compiled", "cooperation_*_[01],programs_*_0,programs_calls_9,library_*_math_0"),
    ],
)
def test_results_are_the_recorded_ones(backend, pattern):
    command = [sys.executable, "-m", "tests.differential", "check", pattern, "--on", backend]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.stdout.endswith(f"on the {backend}: 0 differences\n"), result.stdout + result.stderr


def test_the_recording_is_of_exactly_these_kernels():
    cases, recorded = all_cases(), recording.load()
    assert {case.name: case.digest for case in cases} == {name: e["digest"] for name, e in recorded["cases"].items()}
    assert all(sum(Path(case.name).match(pattern) for pattern in PARTS) == 1 for case in cases)
    assert sum(case.name.startswith(("programs", "cooperation")) for case in cases) >= 300
    assert recorded["machine"]["gpu"].startswith("NVIDIA")


@pytest.mark.parametrize(
    ("row", "lane", "word", "noticed"),
    [
        (Row("exact", "f32"), 0, 0x3F800001, True),
        (Row("exact, outside the sample", "f32"), 3, 0x3F800001, True),
        (Row("within tolerance", "f32", ulps=2), 3, 0x3F7FFFFE, False),
        (Row("beyond tolerance", "f32", ulps=2), 3, 0x3F800003, True),
        (Row("other sign", "f32", ulps=2), 3, 0xBF800000, True),
        (Row("NaN", "f32", ulps=2, absolute=1.0), 3, 0x7FFFFFFF, True),
    ],
)
def test_one_changed_lane(row, lane, word, noticed):
    ones = np.full(64, 0x3F800000, np.uint64)
    case, changed = Case("sample", "", [ones], [row]), ones.copy()
    changed[lane] = word
    assert len(recording.differences(case, [changed], recording.entry(case, [ones]))) == noticed


def test_a_newer_recording_is_refused(tmp_path):
    (tmp_path / "newer").write_bytes(lzma.compress(b'{"version": 2}'))
    with pytest.raises(ValueError, match="has format 2"):
        recording.load(tmp_path / "newer")
