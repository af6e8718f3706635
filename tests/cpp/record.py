"""Record what the sample programs do on a real GPU, with none of our code: `python -m tests.cpp.record [FOLDER]`."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cpp.samples import RECORD, samples


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def outcome(sample):
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "program.cu"), Path(folder, "program")
        source.write_text(sample.source)
        chosen = any(word.startswith(("-arch", "-gencode")) for word in sample.options)
        options = [*sample.options, *([] if chosen else ["-arch=native"])]
        output("nvcc", source, "-o", program, *options)
        done = subprocess.run(["stdbuf", "-oL", program], capture_output=True, text=True, timeout=120)
    return {"exit": done.returncode, "stdout": done.stdout}


def record():
    with ThreadPoolExecutor(16) as pool:
        return dict(zip((sample.name for sample in samples()), pool.map(outcome, samples()), strict=True))


if __name__ == "__main__":
    gpu = output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").strip()
    nvcc = output("nvcc", "--version").splitlines()[-2]
    path = Path(sys.argv[1], RECORD.name) if sys.argv[1:] else RECORD
    path.write_text(json.dumps({"version": 1, "gpu": gpu, "nvcc": nvcc, "programs": record()}, indent=1) + "\n")
