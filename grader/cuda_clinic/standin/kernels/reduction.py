"""`cupy.ReductionKernel`.

As in CuPy, several threads share each result: every one starts from the identity, and a tree joins their parts. So an
identity that is not neutral, or an operation that depends on order, gives a wrong result here too, if not the same one.
"""

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from cuda_clinic.standin.boundary import exposed, program_errors
from cuda_clinic.standin.kernels import operands
from cuda_clinic.standin.kernels.generated import GeneratedKernel, Lines, around, check_name, elements, piece, serving
from cuda_clinic.standin.kernels.operands import Operand

_THREADS = 512


@exposed("cupy.ReductionKernel", "cupy._core._reduction.ReductionKernel")
class ReductionKernel:
    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: Any,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Sequence[str] = (),
    ) -> None:
        check_name(name)
        self._inputs, self._outputs = operands.declared(in_params, True), operands.declared(out_params, False)
        self.nin, self.nout, self.nargs = len(self._inputs), len(self._outputs), len(self._inputs + self._outputs)
        self.name = self.__name__ = name
        self.map_expr, self.reduce_expr, self.post_map_expr = map_expr, reduce_expr, post_map_expr
        self.identity = "" if identity is None else str(identity)
        with program_errors():
            self.reduce_type = reduce_type or self._outputs[0].type
        self.reduce_dims, self.preamble, self.options = reduce_dims, preamble, options
        self._map, self._reduce, self._post_map = piece(map_expr), piece(reduce_expr), piece(post_map_expr)
        self._identity, self._preamble = piece(self.identity), piece(preamble)

    def __call__(
        self, *args: Any, out: Any = None, axis: Any = None, keepdims: bool = False, stream: Any = None, **others: Any
    ) -> Any:
        inputs, outputs = self._operands(args, out, others)
        shape = operands.common_shape(inputs)
        letters = operands.letter_dtypes(inputs, outputs)
        reduced = _axes(axis, len(shape))
        kept = [each for each in range(len(shape)) if each not in reduced]
        out_shape = tuple(shape[each] if each in kept else 1 for each in (range(len(shape)) if keepdims else kept))
        outputs = operands.checked_outputs(outputs, out_shape) or operands.new_outputs(
            self._outputs, letters, out_shape
        )
        result, results = outputs[0].value, math.prod(out_shape)
        if not results:
            return result
        if not self.identity and 0 in shape:
            raise ValueError(f"zero-size array to reduction operation {self.name} which has no identity")
        order = reduced + kept
        if order != sorted(order) and any(each.is_raw for each in self._inputs):
            raise NotImplementedError("Illegal conditions")
        inputs = [each.broadcast(shape).transposed(order) for each in inputs]
        shape = tuple(shape[each] for each in order)
        if self.reduce_dims:
            inputs, shape = operands.flattened(inputs, shape)
            outputs, out_shape = operands.flattened(outputs, out_shape)
        sharing = min(_THREADS, 1 << max(math.prod(shape) // results - 1, 0).bit_length())
        number = Operand.of(operands.declared("int32 _sharing", True)[0], sharing)
        kernel = GeneratedKernel(
            self.name, [*inputs, *outputs, number], letters, {"_in_ind": shape, "_out_ind": out_shape}
        )
        source = kernel.source(self._declarations(), self._body(inputs, outputs), self.options)
        kernel.launch(source, math.ceil(results * sharing / _THREADS), _THREADS, stream)
        return result

    def _operands(self, args: Sequence[Any], out: Any, others: dict[str, Any]) -> tuple[list[Operand], list[Operand]]:
        if others:
            raise TypeError(f"Wrong arguments {others}")
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(f"Wrong number of arguments for {self.name}")
        if out is not None and self.nout != 1:
            raise NotImplementedError("")
        if out is not None and len(args) > self.nin:
            raise ValueError("cannot specify 'out' as both a positional and keyword argument")
        given = list(map(Operand.of, self._inputs + self._outputs, args if out is None else (*args, out)))
        if not any(each.is_looped for each in given[: self.nin]):
            raise ValueError("Loop size is undecided.")
        return given[: self.nin], given[self.nin :]

    def _declarations(self) -> Lines:
        return [
            *serving(self._map, "typedef int IndexT;"),
            *self._preamble,
            *around("#define _JOIN(a, b) (", self._reduce, ")"),
            *around("#define _FINISH(a) (", self._post_map, ")"),
            *serving(self._map, f"typedef {self.reduce_type} _type_reduce;"),
        ]

    def _body(self, inputs: list[Operand], outputs: list[Operand]) -> Lines:
        """`_sharing` neighbouring threads make result `_i`. Its term `_J` is element `_j` of the inputs."""
        return [
            *serving(
                self._map,
                f"__shared__ alignas(_type_reduce) char _memory[{_THREADS} * sizeof(_type_reduce)];",
                "_type_reduce* _mine = (_type_reduce*)_memory + threadIdx.x;",
                "const int _rank = threadIdx.x & (_sharing - 1);",
                f"const ptrdiff_t _i = (ptrdiff_t(blockIdx.x) * {_THREADS} + threadIdx.x) / _sharing;",
                "const IndexT _terms = _i < _out_ind.size() ? _in_ind.size() / _out_ind.size() : 0;",
            ),
            *around("_type_reduce _s = _type_reduce(", self._identity, ");"),
            *serving(
                self._map,
                "#pragma unroll 1",
                "for (IndexT _J = _rank; _J < _terms; _J += _sharing) {",
                "const ptrdiff_t _j = _J * _out_ind.size() + _i;",
                "_in_ind.set(_j);",
                *elements(inputs, "_in_ind"),
            ),
            *around("_type_reduce _term = static_cast<_type_reduce>(", self._map, ");"),
            *serving(
                self._reduce,
                "_s = _JOIN(_s, _term); }",
                "for (int _half = _sharing / 2; _half; _half /= 2) {",
                "*_mine = _s;",
                "__syncthreads();",
                "if (_rank < _half) { _type_reduce _term = _mine[_half]; _s = _JOIN(_s, _term); }",
                "__syncthreads(); }",
            ),
            *serving(
                self._post_map,
                "if (_rank == 0 && _i < _out_ind.size()) {",
                "_out_ind.set(_i);",
                *elements(outputs, "_out_ind"),
                "_FINISH(_s); }",
            ),
        ]


def _axes(axis: Any, ndim: int) -> list[int]:
    if axis is None:
        return list(range(ndim))
    with program_errors():
        axes = sorted(normalize_axis_tuple(axis, ndim, allow_duplicate=True))
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return axes
