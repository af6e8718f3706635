"""A pointer that is far from every allocation belongs to none, wherever this process's heap happens to lie."""

import pytest

PROGRAM = """\
import cupy as cp
import numpy as np
follow = cp.RawKernel('extern "C" __global__ void follow(int** table, long i) {{ table[0][i] = 1; }}', "follow")
values = cp.zeros(4, cp.int32)
follow((1,), (1,), (cp.asarray([values.data.ptr - {shift}], dtype=cp.int64), np.int64({index})))
"""


@pytest.mark.parametrize(
    ("shift", "index", "kind"),
    [(64 << 20, 0, "invalid-pointer"), (0, -16 << 20, "out-of-bounds"), (4, 0, "out-of-bounds")],
)
def test_a_wild_pointer_is_told_from_a_wild_index(runner, shift, index, kind):
    run = runner.run(PROGRAM.format(shift=shift, index=index), "emulator")
    assert [finding.kind for finding in run.findings] == [kind]
