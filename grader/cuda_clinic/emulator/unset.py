"""The name of a variable that is read before it is assigned.

In PTX it is only a register that nothing has written. In the source it is a local variable that is declared without a
value and is named on the line that reads the register.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cuda_clinic.emulator import syntax

_OTHER_STORAGE = (b"__shared__", b"extern", b"static")


@dataclass(frozen=True)
class Local:
    name: str
    line: int  # of its declaration, in the source


def unset_locals(source: str, line: int, is_float: bool) -> list[Local]:
    """The variables that may be unset where a line reads them: those that nothing assigns, if there are any."""
    root, row = syntax.parse(source), line - 1
    mentions = [node for node in syntax.walk(root) if node.type == "identifier"]
    read = {node.text for node in mentions if node.start_point.row == row and not _is_assigned(node)}
    # An inner declaration comes later, and so replaces an outer one of its name.
    declared = {name.text: (name, declaration) for name, declaration in _declarations(root, row) if name.text in read}
    never, sometimes = list[Local](), list[Local]()
    for name, declaration in declared.values():
        kind = declaration.child_by_field_name("type")
        plain = name.parent == declaration and kind.type in ("primitive_type", "sized_type_specifier")
        if _has_value(name) or (plain and is_float != (kind.text in (b"float", b"double"))):
            continue
        before = (node for node in mentions if name.end_byte < node.start_byte and node.start_point.row <= row)
        assigned = any(node.text == name.text and _is_assigned(node) for node in before)
        (sometimes if assigned else never).append(Local(name.text.decode(), name.start_point.row + 1))
    return never or sometimes


def _declarations(root: Any, row: int) -> Iterator[tuple[Any, Any]]:
    """The name and the declaration of each local variable that is in scope on a row."""
    for node in syntax.walk(root):
        scope = node.parent if node.type == "declaration" else None
        if scope is None or scope.type not in ("compound_statement", "for_statement"):
            continue
        if node.start_point.row <= row <= scope.end_point.row and not any(each in node.text for each in _OTHER_STORAGE):
            for declarator in node.children_by_field_name("declarator"):
                while inner := declarator.child_by_field_name("declarator"):
                    declarator = inner
                yield declarator, node


def _has_value(name: Any) -> bool:
    while name.type not in ("declaration", "init_declarator"):
        name = name.parent
    return bool(name.type == "init_declarator")


def _is_assigned(name: Any) -> bool:
    """Whether a mention is the target of a plain `=`, alone or with a subscript or a member."""
    while name.parent.type in ("subscript_expression", "field_expression") and name.parent.children[0] == name:
        name = name.parent
    parent = name.parent
    return parent.type == "assignment_expression" and parent.children[0] == name and parent.children[1].text == b"="
