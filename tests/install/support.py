"""Running commands as someone who has not got this checkout's environment."""

import os
import subprocess
import sys
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
LESSON = "01-pointer-overwrite"
UV = [sys.executable, "-m", "uv", "--quiet"]


def clean_variables(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CLINIC_", "JUPYTER"))}
    path = [part for part in kept["PATH"].split(os.pathsep) if not part.startswith(str(ROOT))]
    return {**kept, "PATH": os.pathsep.join(path), "CUDA_VISIBLE_DEVICES": "", **more}


def call(*command, cwd, status=0, **variables):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean_variables(**variables), capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def answers(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10).status == 200
    except OSError:
        return False
