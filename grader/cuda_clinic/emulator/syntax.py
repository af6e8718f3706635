"""The syntax tree of CUDA C++ text, which need not compile. It serves messages and readers, never execution."""

import functools
from collections.abc import Iterator
from typing import Any


@functools.lru_cache(maxsize=8)
def parse(source: str) -> Any:
    """The root of tree-sitter's tree."""
    import tree_sitter  # here, so that only a program that needs it pays for loading it
    import tree_sitter_cuda

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))
    return parser.parse(source.encode(errors="replace")).root_node


def walk(root: Any) -> Iterator[Any]:
    """A node and all below it, in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)
