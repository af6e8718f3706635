"""What the reader of answers needs to know about CUDA C++ text, which may not compile."""

import functools
from collections.abc import Iterator

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser


def _nodes(source: str) -> Iterator[Node]:
    """Every node of the syntax tree, in the order of the text."""
    waiting = [Parser(Language(tree_sitter_cuda.language())).parse(source.encode()).root_node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _has_body(declarator: Node) -> bool:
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
    declarators = (node for node in _nodes(source) if node.type == "function_declarator" and _has_body(node))
    return frozenset(_text(node.child_by_field_name("declarator")) for node in declarators)


def tokens(source: str) -> tuple[str, ...]:
    """The text without its comments and spacing."""
    leaves = (node for node in _nodes(source) if not node.children and node.type != "comment")
    return tuple(word for leaf in leaves for word in _words(leaf))


def _words(leaf: Node) -> list[str]:
    if leaf.type == "preproc_arg":  # a macro's body is one leaf, with any comment at its end
        return _text(leaf).partition("//")[0].split()
    return [_text(leaf)] if leaf.type == "string_content" else _text(leaf).split()
