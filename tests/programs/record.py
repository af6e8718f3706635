"""Record what the programs do on real CuPy, on a machine with a GPU: `python -m tests.programs.record [FOLDER]`."""

import ctypes
import json
import os
import sys
import tempfile
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.programs.support import FOLDER, correct_form, names, source
from tests.standin.record import device_name, in_new_process, in_parallel, spread


def execute(text):
    """Run a program here, catching what it and its kernels print."""
    with tempfile.TemporaryFile("w+") as output:
        os.dup2(output.fileno(), 1)
        sys.stdout.reconfigure(line_buffering=True)
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, 2, 0)
        try:
            exec(text, {"__name__": "__main__"})
            error = ""
        except Exception as exception:
            error = type(exception).__name__
        output.seek(0)
        return {"stdout": output.read(), "error": error}


def execute_all(texts):
    return {text: execute(text) for text in texts}


def run_batch(texts):
    try:
        return in_new_process(execute_all, texts)
    except BrokenProcessPool:
        return {text: {"stdout": "", "error": "crash"} for text in texts}


def record(with_faults=True):
    """Correct programs share processes. A faulty one may poison its own, so it has one to itself."""
    correct = {name: correct_form(name) for name in names("clean") + names("faulty")}
    faulty = {name: source(name) for name in names("faulty") if with_faults}
    found = in_parallel(run_batch, spread(list(correct.values())) + [[text] for text in faulty.values()])
    programs = {name: {"fixed" if "faulty" in name else "as_is": found[text]} for name, text in correct.items()}
    for name, text in faulty.items():
        programs[name]["as_is"] = found[text]
    return programs


if __name__ == "__main__":
    recorded = {"version": 1, "programs": record(), "gpu": in_new_process(device_name)}
    Path(*sys.argv[1:] or [FOLDER], "recorded.json").write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
