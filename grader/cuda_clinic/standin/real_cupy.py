"""Facts about real CuPy: its public names and the runtime's constants.

`python -m tests.standin.record` writes the file that they come from, on a machine with a GPU.
"""

import functools
import json
from importlib import resources

_FACTS = json.loads(resources.files(__package__).joinpath("cupy_names.json").read_text())
VERSION: str = _FACTS["cupy"]
CONSTANTS: dict[str, int] = _FACTS["constants"]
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
