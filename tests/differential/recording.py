"""What a GPU computed for each case, stored as compressed JSON.

An exact row is kept as a digest of all its lanes and a sample of them, which shows what a difference looks like.
An approximate row is kept whole.
"""

import base64
import hashlib
import json
import lzma
from pathlib import Path

import numpy as np

VERSION = 1
PATH = Path(__file__).with_name("recording.json.xz")
SAMPLED_LANES = 8


def save(path, machine, entries):
    document = {"version": VERSION, "machine": machine, "cases": entries}
    path.write_bytes(lzma.compress(json.dumps(document).encode()))


def load(path=PATH):
    document = json.loads(lzma.decompress(path.read_bytes()))
    if document["version"] > VERSION:
        raise ValueError(f"{path} has format {document['version']}, and this code reads up to {VERSION}. Update it.")
    return document


def entry(case, results, every_lane=False):
    rows = []
    for row, words in zip(case.rows, results, strict=True):
        stride = 1 if row.ulps or every_lane else len(words) // SAMPLED_LANES
        rows.append([_digest(words), stride, base64.b64encode(_bytes(words[::stride])).decode()])
    return {"digest": case.digest, "rows": rows}


def differences(case, results, recorded):
    """One line for each row of `results` that the recorded entry contradicts."""
    if recorded is None or recorded["digest"] != case.digest:
        return [f"{case.name}: the recording is of another kernel or other inputs. Record it again on a GPU."]
    lines = []
    for row, words, (digest, stride, sample) in zip(case.rows, results, recorded["rows"], strict=True):
        expected = np.frombuffer(base64.b64decode(sample), "<u8")
        wrong = np.flatnonzero(~row.agrees(words[::stride], expected))
        if wrong.size:
            lane = wrong[0] * stride
            inputs = " ".join(f"{values[lane]:x}" for values in case.inputs)
            lines.append(
                f"{case.name}: {row.label}: {wrong.size} of {expected.size} recorded lanes differ. "
                f"Lane {lane} gave {words[lane]:#x}, not {expected[wrong[0]]:#x}, for inputs {inputs}"
            )
        elif not row.ulps and _digest(words) != digest:
            lines.append(f"{case.name}: {row.label}: a lane outside the sample differs. Record with --every-lane.")
    return lines


def _bytes(words):
    return words.astype("<u8").tobytes()


def _digest(words):
    return hashlib.sha256(_bytes(words)).hexdigest()[:16]
