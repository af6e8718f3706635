"""Where another Python process finds this package and its libraries."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = (
    *("numpy", "psutil", "msgspec", "llvmlite", "elftools", "tree_sitter", "tree_sitter_cuda", "matplotlib"),
    *("cuda", "nvidia", "cupy"),
)


def search_path(variables: Mapping[str, str] = os.environ) -> str:
    """A PYTHONPATH that leads to this very package, and works from any folder, as relative entries would not."""
    inherited = [os.path.abspath(part) for part in variables.get("PYTHONPATH", "").split(os.pathsep) if part]
    return os.pathsep.join([str(PACKAGE.parent), *inherited])


def library_folders() -> list[Path]:
    """The folders that workers import from, other than this package's."""
    folders = []
    for name in _LIBRARIES:
        spec = importlib.util.find_spec(name)
        folders += [Path(place).parent for place in (spec and spec.submodule_search_locations) or ()]
    return list(dict.fromkeys(folders))
