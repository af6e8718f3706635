"""What a released version let users import still takes the same arguments.

In `public.json`, `name=` is a parameter with a default, and `*name` is one that can only be given by keyword.
"""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "1/public.json").read_text())


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_name_keeps_its_parameters_and_members(path):
    module, _, name = path.rpartition(".")
    value = pkgutil.resolve_name(f"{module}:{name}")
    assert set(RELEASED[path].get("members", "").split()) <= set(dir(value))
    if "call" not in RELEASED[path]:
        return
    words, signature = RELEASED[path]["call"].split(), inspect.signature(value)
    names = {word: word.strip("*=") for word in words}
    positional = [names[word] for word in words if not word.startswith("*")]
    assert list(signature.bind_partial(*positional).arguments) == positional
    signature.bind(**dict.fromkeys(names.values()))
    signature.bind(**{names[word]: None for word in words if not word.endswith("=")})


def test_the_docs_list_every_public_module():
    page = (HERE.parents[1] / "docs/architecture.md").read_text()
    modules = {path.rpartition(".")[0] for path in RELEASED}
    assert [module for module in modules if f"`{module}`" not in page] == []
