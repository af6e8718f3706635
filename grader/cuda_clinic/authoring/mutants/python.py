"""Finds the edits to make in a CuPy program: in its kernel strings, its launches and its waits."""

import ast
import re
from collections.abc import Iterator
from itertools import accumulate

from cuda_clinic.authoring.mutants.cuda import DEVICE_CODE, cuda_edits
from cuda_clinic.authoring.mutants.edits import Edit, Span, fixed_grid, one_less

WAIT = re.compile(r"synchronize|wait_event|(device|stream|event)Synchronize|streamWaitEvent")
QUOTES = re.compile(rb"""\A[rRfF]*["']+|["']+\Z""")


def python_edits(code: bytes) -> Iterator[Edit]:
    """The edits for a program. Its `__main__` block is never judged, so it has none."""
    module = _Module(code)
    for statement in module.tree.body:
        if not (isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)):
            yield from module.edits(statement)


class _Module:
    def __init__(self, code: bytes) -> None:
        self.code, self.tree = code, ast.parse(code)
        self.line_starts = [0, *accumulate(map(len, code.splitlines(keepends=True)))]

    def edits(self, node: ast.AST) -> Iterator[Edit]:
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            yield from self._kernel_edits(self._span(node))
            return
        if isinstance(node, ast.Call):
            if isinstance(node.func, ast.Attribute) and WAIT.fullmatch(node.func.attr):
                yield Edit(self._span(node), "None", "wait dropped")
            yield from self._launch_edits(node)
        for child in ast.iter_child_nodes(node):
            yield from self.edits(child)

    def _kernel_edits(self, string: Span) -> Iterator[Edit]:
        """The string is parsed as it is written, after as many spaces as keep its positions those of the program."""
        if DEVICE_CODE.search(string.text):
            content = QUOTES.sub(lambda quote: b" " * len(quote[0]), string.text.encode())
            yield from cuda_edits(b" " * string.start + content)

    def _launch_edits(self, call: ast.Call) -> Iterator[Edit]:
        """A launch is a call with three arguments, of which the first or the second is a tuple."""
        if len(call.args) != 3:
            return
        grid, block = map(self._value, call.args[:2])
        for axis in map(self._value, grid.elts if isinstance(grid, ast.Tuple) else ()):
            yield from fixed_grid(self._span(axis))
            for part in ast.walk(axis):
                if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Div | ast.FloorDiv):
                    yield from one_less(self._span(part.left), "shorter grid")
        for axis in block.elts if isinstance(block, ast.Tuple) else ():
            yield from one_less(self._span(axis), "smaller block")
        for keyword in call.keywords:
            if keyword.arg == "shared_mem":
                yield from one_less(self._span(keyword.value), "less shared memory")

    def _value(self, node: ast.expr) -> ast.expr:
        """For a name, the value of the last plain assignment to it above. Any other expression is itself."""
        values = [
            each.value
            for each in ast.walk(self.tree)
            if isinstance(each, ast.Assign) and each.lineno < node.lineno
            if isinstance(node, ast.Name) and ast.unparse(each.targets[0]) == node.id
        ]
        return max(values, key=lambda value: value.lineno, default=node)

    def _span(self, node: ast.expr) -> Span:
        start = self.line_starts[node.lineno - 1] + node.col_offset
        end = self.line_starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return Span(start, end, self.code[start:end].decode())
