"""Finds the edits to make in CUDA C++: inside device code, and in the host's launches and waits."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from cuda_clinic.authoring.mutants.edits import Edit, Span, fixed_grid, one_less
from cuda_clinic.emulator.syntax import parse, walk

DEVICE_CODE = re.compile(r"\b(__global__|__device__)\b")
COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
CLAMPS = {"min", "max", "fmin", "fmax", "fminf", "fmaxf", "abs", "fabs", "fabsf"}
BARRIER = re.compile(r"__syncthreads|__syncwarp|__threadfence\w*|.*(\.|::)(sync|wait|arrive_and_wait)")
HOST_WAIT = re.compile(r"cuda(Device|Stream|Event)Synchronize|cudaStreamWaitEvent")
PLAIN_FORMS = {
    "atomicAdd": "(*({0}) += {1})",
    "atomicSub": "(*({0}) -= {1})",
    "atomicOr": "(*({0}) |= {1})",
    "atomicAnd": "(*({0}) &= {1})",
    "atomicXor": "(*({0}) ^= {1})",
    "atomicExch": "(*({0}) = {1})",
    "atomicMax": "(*({0}) = max(*({0}), {1}))",
    "atomicMin": "(*({0}) = min(*({0}), {1}))",
}
INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|-?(?:0|[1-9]\d*))([uUlL]*)")
FLOAT = re.compile(r"(-?(?=.*[.eE])\d*\.?\d*(?:[eE][-+]?\d+)?)([fF]?)")


def cuda_edits(code: bytes) -> Iterator[Edit]:
    """The edits for a piece of CUDA C++, which may be one kernel or a whole program."""
    for function in walk(parse(code.decode())):
        if function.type != "function_definition" or not (body := function.child_by_field_name("body")):
            continue
        on_device = DEVICE_CODE.search(code[function.start_byte : body.start_byte].decode())
        for node in walk(body):
            yield from _device_edits(node) if on_device else _host_edits(node, body)


def _device_edits(node: Node) -> Iterator[Edit]:
    span, parts = _span(node), _parts(node)
    match node.type:
        case "binary_expression" if operator := node.child_by_field_name("operator"):
            if operator.type in COMPARISONS:
                yield Edit(_span(operator), COMPARISONS[operator.type], "comparison")
            elif operator.type in ("&&", "||"):
                yield from (Edit(span, _span(side).text, "condition dropped") for side in parts)
        case "if_statement":
            leaves = re.fullmatch(r"\{?\s*(return|continue|break)\s*;\s*\}?", _span(parts[1]).text)
            yield Edit(_span(parts[0]), "(false)" if leaves else "(true)", "condition dropped")
        case "conditional_expression":
            yield from (Edit(_span(parts[0]), value, "condition dropped") for value in ("true", "false"))
        case "number_literal":
            is_size = node.parent is not None and node.parent.type == "array_declarator"
            yield from (Edit(span, number, "constant") for number in _nearby(span.text, only_smaller=is_size))
        case "cast_expression" if "*" not in _span(parts[0]).text:
            yield Edit(span, _span(parts[1]).text, "cast dropped")
        case "call_expression":
            name, arguments = _span(parts[0]).text, [_span(argument).text for argument in _parts(parts[-1])]
            if BARRIER.fullmatch(name):
                yield Edit(span, "(void)0", "barrier dropped")
            elif name in PLAIN_FORMS and len(arguments) == 2:
                yield Edit(span, PLAIN_FORMS[name].format(*arguments), "atomic dropped")
            elif name in CLAMPS:
                yield from (Edit(span, f"({argument})", "bound dropped") for argument in arguments)


def _nearby(literal: str, only_smaller: bool) -> list[str]:
    """An integer's two neighbours, or a float that is 1% larger. A larger array is always harmless."""
    if found := INTEGER.fullmatch(literal):
        values = [int(found[1], 0) + step for step in ((-1,) if only_smaller else (-1, 1))]
        return [f"{value}{found[2]}" if value >= 0 else f"({value}{found[2]})" for value in values]
    if found := FLOAT.fullmatch(literal):
        return [f"{float(found[1]) * 1.01 or 1.0:#.4g}{found[2]}"]
    return []


def _host_edits(node: Node, body: Node) -> Iterator[Edit]:
    if node.type == "call_expression" and HOST_WAIT.fullmatch(_span(node.children[0]).text):
        yield Edit(_span(node), "cudaSuccess", "wait dropped")
    elif node.type == "kernel_call_syntax" and len(sizes := _parts(node)) >= 2:
        for axis in _axes(sizes[0], body):
            yield from fixed_grid(_span(axis))
            for part in walk(axis):
                if part.type == "binary_expression" and part.children[1].type == "/":
                    yield from one_less(_span(part.children[0]), "shorter grid")
        for axis in _axes(sizes[1], body):
            yield from one_less(_span(axis), "smaller block")
        if len(sizes) > 2 and _span(sizes[2]).text != "0":
            yield from one_less(_span(sizes[2]), "less shared memory")


def _axes(size: Node, body: Node) -> list[Node]:
    """The expression for each axis of a grid or block. A local variable is followed to its initial value."""
    if size.type == "identifier":
        earlier = (node for node in walk(body) if node.type == "init_declarator" and node.end_byte < size.start_byte)
        values = [node.children[-1] for node in earlier if node.children[0].text == size.text]
        size = values[-1] if values else size
    if size.type in ("call_expression", "compound_literal_expression") and size.children[0].text == b"dim3":
        size = size.children[-1]
    return _parts(size) if size.type in ("argument_list", "initializer_list") else [size]


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _span(node: Node) -> Span:
    return Span(node.start_byte, node.end_byte, (node.text or b"").decode())
