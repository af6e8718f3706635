import base64
import io
import json
import zlib

import numpy as np
import pytest

from cuda_clinic import codec
from cuda_clinic.findings import Access, Call, Finding
from cuda_clinic.trace import Launch, Step, Trace


def test_nested_data_survives():
    race = Finding("race", "error", 3, "é\n<b>", (4,), accesses=(Access("thread 0", "read", None),))
    call = Call(findings=(race,), trace=Trace(steps=(Step("launch", 2, launch=Launch("k", (1, 2, 3), (4, 5, 6))),)))
    assert codec.loads(Call, codec.dumps(call)) == call


def test_a_padded_struct_keeps_its_layout_and_values():
    array = np.array([(1, np.nan), (2, -0.5)], np.dtype([("a", "i1"), ("b", "f8")], align=True))
    back = codec.loads(Call, codec.dumps(Call({"x": array}))).outputs["x"]
    assert (back.itemsize, back["a"].tolist(), str(back["b"].tolist())) == (16, [1, 2], "[nan, -0.5]")


def pickled_array():
    file = io.BytesIO()
    np.save(file, np.array([object()]), allow_pickle=True)
    return base64.b64encode(zlib.compress(file.getvalue())).decode()


@pytest.mark.parametrize(
    "value",
    [
        [],
        {"error": 3},
        {"unknown": 1},
        {"outputs": {"x": "no array"}},
        {"outputs": {"x": pickled_array()}},
        {"findings": [{"kind": "novel", "severity": "error", "line": 1, "message": ""}]},
        {"trace": {"steps": [{"action": "launch", "line": 1, "launch": {"kernel": "k", "grid": [1], "block": [1]}}]}},
    ],
)
def test_anything_else_is_refused(value):
    with pytest.raises(codec.DecodeError):
        codec.loads(Call, json.dumps(value))
