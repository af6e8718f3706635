"""What the reader of answers needs to know about CUDA C++ text, which may not compile."""

import functools
from typing import Any

from cuda_clinic.emulator.syntax import parse, walk


def _text(node: Any) -> str:
    return node.text.decode() if node and node.text else ""


def _has_body(declarator: Any) -> bool:
    """A definition with a brace missing still counts, so that the student gets the compiler's message."""
    parent = declarator.parent
    while parent and parent.type.endswith("_declarator"):
        declarator, parent = parent, parent.parent
    if parent is None or parent.type == "ERROR":
        return _text(declarator.next_sibling).startswith("{")
    return parent.type == "function_definition"


@functools.lru_cache(64)
def defined_functions(source: str) -> frozenset[str]:
    """The names of the functions that are defined, and not merely declared or called."""
    declarators = (node for node in walk(parse(source)) if node.type == "function_declarator" and _has_body(node))
    return frozenset(_text(node.child_by_field_name("declarator")) for node in declarators)


def tokens(source: str) -> tuple[str, ...]:
    """The text without its comments and spacing."""
    leaves = (node for node in walk(parse(source)) if not node.children and node.type != "comment")
    return tuple(word for leaf in leaves for word in _words(leaf))


def _words(leaf: Any) -> list[str]:
    if leaf.type == "preproc_arg":  # a macro's body is one leaf, with any comment at its end
        return _text(leaf).partition("//")[0].split()
    return [_text(leaf)] if leaf.type == "string_content" else _text(leaf).split()
