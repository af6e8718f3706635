"""Facts about real CuPy: its public names, the runtime's constants, and the device that the stand-in resembles.

`python -m tests.standin.record` writes the file that they come from, on a machine with a GPU.
"""

import functools
import json
from importlib import resources
from typing import Any

_FACTS = json.loads(resources.files(__package__).joinpath("cupy_names.json").read_text())
VERSION: str = _FACTS["cupy"]
CONSTANTS: dict[str, int] = _FACTS["constants"]
ATTRIBUTES: dict[str, int] = _FACTS["attributes"]
PROPERTIES: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in _FACTS["properties"].items()}
# What the recording cannot list: modules that are loaded on first use, and special methods.
_UNLISTED = {
    "cupy.cuda": "cublas curand cusolver cusparse",
    "cupy.ndarray": "__dlpack__ __dlpack_device__",
    "cupy.flatiter": "copy",
}


@functools.cache
def names(owner: str) -> frozenset[str]:
    """What a module or class of real CuPy holds, such as `names("cupy.cuda.Stream")`."""
    return frozenset(f"{_FACTS['names'].get(owner, '')} {_UNLISTED.get(owner, '')}".split())
