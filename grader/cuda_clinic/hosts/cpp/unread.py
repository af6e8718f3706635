"""The `unread-error` warning: a call failed, and the program never looked at its error code.

Whether a call's result is looked at is read from the source. Where the text leaves a doubt, it counts as looked at.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cuda_clinic.emulator import syntax
from cuda_clinic.emulator.naming import counted, on_line, sentence
from cuda_clinic.findings import Finding, other_lines
from cuda_clinic.hosts.cpp.errors import error_name, error_text

_DISCARDING = ("expression_statement", "comma_expression")
_REPEATING = ("cudaGetLastError", "cudaPeekAtLastError")  # they give the code of a call that is already counted


@dataclass
class _Failure:
    what: str
    line: int | None
    launched_on: int | None  # for a kernel's fault, which a later call reports
    is_launch: bool
    repeats: int = 0


class UnreadErrors:
    def __init__(self, listing: str) -> None:
        self._listing = listing
        self._unread: dict[int, _Failure] = {}  # the first with each status
        self._read: set[int] = set()
        self._is_discarded = functools.cache(self._find_discarded)

    def returned(self, function: str, line: int | None, status: int, launched_on: int | None = None) -> None:
        """A call gave the program an error code."""
        if not self._is_discarded(function, line):
            self._unread.pop(status, None)
            self._read |= {status} if launched_on else set()  # every later call repeats a kernel's fault
        elif status not in self._read and (launched_on or function not in _REPEATING):
            self._add(status, _Failure(f"`{function}`", line, launched_on, is_launch=False))

    def launch_failed(self, kernel: str, line: int | None, status: int) -> None:
        if status not in self._read:
            self._add(status, _Failure(f"the launch of `{kernel}`", line, None, is_launch=True))

    def _add(self, status: int, failure: _Failure) -> None:
        first = self._unread.setdefault(status, failure)
        first.repeats += first is not failure

    def take(self) -> Finding | None:
        unread, self._unread = self._unread, {}
        if not unread:
            return None
        status, first = next(iter(unread.items()))
        later = sum(each.repeats + 1 for each in unread.values()) - 1
        lines = [
            "a CUDA call failed, and nothing reads its error code",
            sentence(f"the first to fail is {first.what}{on_line(first.line)}, with `{error_name(status)}`: ")[:-1]
            + f"{error_text(status)}.",
        ]
        if first.launched_on:
            lines.append(f"That is the fault of the kernel launched on line {first.launched_on}, reported late.")
        if later:
            lines.append(f"After it, {counted(later, 'more call')} failed.")
        if first.is_launch:
            lines.append("A launch returns nothing. Only `cudaGetLastError()` can say that it was refused.")
        else:
            lines.append("CUDA does not stop a program when a call fails. It only returns a code.")
        related = other_lines(first.line, [first.launched_on])
        return Finding("unread-error", "warning", first.line, "\n".join(lines), related, count=later + 1)

    def _find_discarded(self, function: str, line: int | None) -> bool:
        calls = [
            node.parent
            for node in _identifiers(syntax.parse(self._listing), function.encode())
            if node.parent.type == "call_expression"
            and node.parent.start_point[0] < (line or 0) <= node.parent.end_point[0] + 1
        ]
        return bool(calls) and all(map(_is_lost, calls))


def _identifiers(scope: Any, text: bytes) -> Iterator[Any]:
    return (node for node in syntax.walk(scope) if node.type == "identifier" and node.text == text)


def _is_lost(call: Any) -> bool:
    """Whether a call's result is dropped, or is stored in a local variable that is never read."""
    user = call.parent
    if user.type in _DISCARDING:
        return True
    is_stored = user.type == "init_declarator" or (
        user.type == "assignment_expression" and user.parent.type in _DISCARDING
    )
    function = user
    while function and function.type != "function_definition":
        function = function.parent
    if not is_stored or function is None or user.children[0].type != "identifier":
        return False
    mentions = list(_identifiers(function.child_by_field_name("body"), user.children[0].text))
    declared = [each for each in mentions if each.parent.type in ("declaration", "init_declarator")]
    written = [each for each in mentions if each.parent.type == "assignment_expression"]
    harmless = [each for each in (*declared, *written) if each.parent.type == "declaration" or not each.prev_sibling]
    return bool(declared) and len(harmless) == len(mentions)
