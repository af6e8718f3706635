"""The student's script: which line is running, and what that line calls the value that it is making."""

import ast
import functools
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from inspect import CO_OPTIMIZED, CO_VARARGS
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

_PACKAGE = str(Path(__file__).parents[2])
_LONGEST_EXPRESSION = 32
_LONGEST_WRAPPER = 6  # lines
_SAME_MEMORY = {"reshape", "view", "ravel", "ndarray", "MemoryPointer", "frombuffer"}
_NEW_ARRAY_METHODS = {"astype", "copy", "flatten"}
_NEW_ARRAY = {"array", "arange", "empty", "full", "ones", "zeros", *_NEW_ARRAY_METHODS}
_SAME_ADDRESS = {"int", "uint64", "int64", "intp", "uintp"}


def variables(frame: FrameType) -> dict[str, Any]:
    """A frame's variables, read without keeping any of their values alive."""
    found = frame.f_locals
    copy = dict(found)
    if type(found) is dict and frame.f_code.co_flags & CO_OPTIMIZED:
        found.clear()  # Before Python 3.13 this is a snapshot that the frame keeps, which would delay frees.
    return copy


class Script:
    def __init__(self, source: str, filename: str) -> None:
        self.source, self.filename = source, filename
        self.globals: dict[str, Any] = {}
        self._expressions: dict[tuple[CodeType, int], ast.AST | None] = {}

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)

    def frames(self) -> Iterator[FrameType]:
        """The running frames that are not this package's, innermost first: the student's, and an exercise's hooks."""
        frame = sys._getframe().f_back
        while frame:
            if not frame.f_code.co_filename.startswith(_PACKAGE):
                yield frame
            frame = frame.f_back

    def owns(self, frame: FrameType) -> bool:
        return frame.f_code.co_filename == self.filename

    def frame(self) -> FrameType | None:
        frame = next(filter(self.owns, self.frames()), None)
        if frame:
            self.globals = frame.f_globals
        return frame

    def line(self) -> int | None:
        frame = self.frame()
        return frame.f_lineno if frame else None

    def wrapper_call(self) -> tuple[str, int] | None:
        """When the running line is in a small function that serves several callers: its name, and the calling line."""
        found = None
        for inner, outer in itertools.pairwise(filter(self.owns, self.frames())):
            code = inner.f_code
            length = max(line or 0 for _, _, line in code.co_lines()) - code.co_firstlineno
            if length > _LONGEST_WRAPPER or not (code.co_flags & CO_VARARGS or code.co_name in self.helpers):
                break
            found = code.co_name, outer.f_lineno
        return found

    def destination(self, or_expression: bool) -> str:
        """Where the running expression's value is about to be stored, such as "planes[2]".

        With `or_expression`, a value that is stored nowhere goes by the expression's own text.
        """
        first = None
        for frame in filter(self.owns, self.frames()):
            node = self._expression(frame)
            if node is None:
                break
            first = first or node
            user, value = self._user(node, arrays=or_expression)
            if target := self._target(user, value):
                return _spell(target, frame)
            if not isinstance(user, ast.Return):
                break
        return _brief(first) if or_expression and first else ""

    def launch_arguments(self, count: int) -> list[str]:
        """The text of each argument in the running launch; empty where it is long, or not written out there."""
        frame = self.frame()
        call = frame and self._expression(frame)
        written = call.args[2] if isinstance(call, ast.Call) and len(call.args) == 3 else None
        items = written.elts if isinstance(written, ast.Tuple | ast.List) else []
        if len(items) != count or any(isinstance(item, ast.Starred) for item in items):
            return [""] * count
        return [_brief(_unconverted(item)) for item in items]

    def dead_temporary(self, position: int) -> str:
        """If an address in the running memcpy is like `np.array(...).ctypes.data`, the array that died to give it."""
        frame = self.frame()
        call = frame and self._expression(frame)
        if not isinstance(call, ast.Call) or _callee(call) not in ("memcpy", "memcpyAsync") or len(call.args) < 2:
            return ""
        node = self._only_value(call.args[position])
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Attribute) and node.value.attr == "ctypes":
            maker = node.value.value
            if frame and self._makes_new_array(maker, frame.f_globals | variables(frame)):
                return _brief(maker)
        return ""

    def _only_value(self, node: ast.expr) -> ast.expr:
        """For a variable that the script sets in one place only, the expression that it is set to."""
        settings = self._settings.get(node.id, []) if isinstance(node, ast.Name) else []
        user = self._parents[settings[0]] if len(settings) == 1 else None
        return user.value if isinstance(user, ast.Assign) else node

    @functools.cached_property
    def _settings(self) -> dict[str, list[ast.AST]]:
        """For each name, every place that gives it a value other than by importing."""
        found: dict[str, list[ast.AST]] = defaultdict(list)
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found[node.id].append(node)
            elif isinstance(node, ast.arg):
                found[node.arg].append(node)
            elif isinstance(node, ast.FunctionDef):
                found[node.name].append(node)
        return dict(found)

    def _returns_new_array(self, name: str, scope: dict[str, Any]) -> bool:
        """Whether a function of the script's returns nothing but arrays that NumPy makes in the return statement."""
        function, *others = self._settings[name]
        if others or not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return False
        imported = {key: value for key, value in scope.items() if key not in self._settings}
        results = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
        return bool(results) and all(self._is_numpys_new_array(each, imported) for each in results)

    def _makes_new_array(self, call: ast.expr, scope: dict[str, Any]) -> bool:
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id in self._settings:
            return self._returns_new_array(call.func.id, scope)
        return self._is_numpys_new_array(call, scope)

    def _is_numpys_new_array(self, call: ast.expr | None, scope: dict[str, Any]) -> bool:
        """Whether this calls one of NumPy's functions or methods that always allocate, and not a namesake."""
        if not isinstance(call, ast.Call) or (name := _callee(call)) not in _NEW_ARRAY or "copy=" in ast.unparse(call):
            return False
        if not isinstance(call.func, ast.Attribute):
            return name in scope and scope[name] is getattr(np, name, None)
        if isinstance(call.func.value, ast.Name) and call.func.value.id in scope:
            owner = scope[call.func.value.id]
            return owner is np or type(owner) is np.ndarray
        is_own = any(isinstance(each, ast.FunctionDef) for each in self._settings.get(name, ()))
        return name in _NEW_ARRAY_METHODS and not is_own

    @functools.cached_property
    def loop_variables(self) -> set[str]:
        targets = (node.target for node in ast.walk(self.tree) if isinstance(node, ast.For | ast.comprehension))
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}

    @functools.cached_property
    def helpers(self) -> set[str]:
        """The functions that are called from several places, whose variables say little about any one value."""
        calls = Counter(node.func.id for node in self._by_end.values() if isinstance(node.func, ast.Name))
        return {name for name, count in calls.items() if count > 1}

    @functools.cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: parent for parent in ast.walk(self.tree) for child in ast.iter_child_nodes(parent)}

    @functools.cached_property
    def _by_end(self) -> dict[tuple[int | None, int | None], ast.Call]:
        """Calls by where they end, since the start of a method call is not reported exactly."""
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return {(node.end_lineno, node.end_col_offset): node for node in nodes}

    def _expression(self, frame: FrameType) -> ast.AST | None:
        key = (frame.f_code, frame.f_lasti)
        if key not in self._expressions:
            _, line, _, column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
            self._expressions[key] = self._by_end.get((line, column))
        return self._expressions[key]

    def _user(self, node: ast.AST, arrays: bool) -> tuple[ast.AST, ast.AST]:
        """What receives a value, after the calls that only dress it up, and the node as which it arrives."""
        harmless = _SAME_MEMORY if arrays else _SAME_ADDRESS
        while True:
            parent = self._parents[node]
            call = self._parents[parent] if isinstance(parent, ast.Attribute | ast.keyword) else parent
            if not isinstance(call, ast.Call) or _callee(call) not in harmless:
                return parent, node
            node = call

    def _target(self, user: ast.AST, value: ast.AST) -> ast.expr | None:
        if isinstance(user, ast.Assign):
            return user.targets[0]
        if isinstance(user, ast.AnnAssign | ast.NamedExpr):
            return user.target
        if isinstance(user, ast.Tuple):
            whole = self._target(self._parents[user], user)
            if isinstance(whole, ast.Tuple) and len(whole.elts) == len(user.elts):
                return next(target for target, item in zip(whole.elts, user.elts, strict=True) if item is value)
        return None


def _unconverted(node: ast.expr) -> ast.expr:
    is_conversion = isinstance(node, ast.Call) and len(node.args) == 1 and _callee(node) in _SAME_ADDRESS
    return node.args[0] if isinstance(node, ast.Call) and is_conversion else node


@functools.lru_cache(maxsize=1024)
def _brief(node: ast.AST) -> str:
    """An expression's text, or for a long call just what is called."""
    text = ast.unparse(node)
    if len(text) > _LONGEST_EXPRESSION and isinstance(node, ast.Call):
        text = f"{ast.unparse(node.func)}(...)"
    return text if len(text) <= _LONGEST_EXPRESSION else ""


@functools.lru_cache(maxsize=1024)
def _callee(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _spell(target: ast.expr, frame: FrameType) -> str:
    """A target's text, with each index that is a plain variable replaced by its value."""
    if not isinstance(target, ast.Subscript | ast.Attribute):
        return target.id if isinstance(target, ast.Name) else ""
    owner = _spell(target.value, frame)
    if owner and isinstance(target, ast.Subscript):
        index = variables(frame).get(target.slice.id) if isinstance(target.slice, ast.Name) else None
        inside = repr(index) if type(index) in (int, str) else ast.unparse(target.slice).strip("()")
        return f"{owner}[{inside}]"
    return f"{owner}.{target.attr}" if owner and isinstance(target, ast.Attribute) else ""
