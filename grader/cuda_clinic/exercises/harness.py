"""Cuts an exercise's harness out of `exercises.py`, so that a worker gets it and never the reference."""

import ast
import symtable

from cuda_clinic.errors import ClinicError


def _bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _global_names(statement: ast.stmt) -> set[str]:
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    if not isinstance(statement, ast.FunctionDef):
        return names
    scope = symtable.symtable(ast.unparse(statement), "exercises.py", "exec")
    found, scopes = set(), [scope]
    while scopes:
        scope = scopes.pop()
        found |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        scopes += scope.get_children()
    return found


def harness_source(code: str, function: str) -> str:
    """The top-level statements of `exercises.py` that a harness needs, and so none of the reference."""
    statements = ast.parse(code).body
    if not any(isinstance(statement, ast.FunctionDef) and statement.name == function for statement in statements):
        raise ClinicError(f"The harness `{function}` must be a function at the top level of exercises.py.")
    wanted: set[str] = {function}
    needed: list[ast.stmt] = []
    while more := [item for item in statements if item not in needed and _bound_names(item) & wanted]:
        needed += more
        wanted = wanted.union(*map(_global_names, more))
    return "\n".join([*(ast.unparse(item) for item in statements if item in needed), f"harness = {function}"])
