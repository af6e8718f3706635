"""Where a warp keeps its registers, and the operands of the instructions of one step.

Between steps a register lies in the warp's state, so a warp can stop after any step and go on later. Within a step it
is a value, which is written back at the end if it is still needed, and then only for the lanes that ran.
"""

from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.arithmetic.operation import PRED, U32, U64
from cuda_clinic.emulator.execute.operands import Operands, Undecodable
from cuda_clinic.emulator.execute.specials import MULTIPROCESSORS
from cuda_clinic.emulator.flow.idioms import CLOCKS
from cuda_clinic.emulator.kernel import RESERVED_SHARED
from cuda_clinic.emulator.limits import WARP
from cuda_clinic.emulator.native.codegen.ir import Value, unsigned
from cuda_clinic.emulator.native.codegen.records import WARP_STATE, Record
from cuda_clinic.emulator.storage import Region

_LINE = 64  # bytes in a line of the processor's cache
_TICKS_PER_STEP = 64


@dataclass(eq=False)
class Scope:
    """One copy of a function. Every call gets its own, written out in the caller's place."""

    operands: Operands
    caller: "Scope | None" = None
    line: int | None = None  # of the call
    regions: dict[str, Region] = field(default_factory=dict)  # its variables in local memory
    borrowed: dict[str, tuple["Scope", str]] = field(default_factory=dict)  # the caller's variable for each parameter


Key = tuple[Scope, str | tuple[str, int]]  # a register, or a word of a parameter


@dataclass(frozen=True)
class _Slot:
    offset: int
    lanes: bool  # False for a register that is the same for the whole block, whenever it is computed


class Layout:
    """The places in a warp's state."""

    def __init__(self, parameters: dict[str, int]) -> None:
        self.parameters = parameters  # the kernel's, with their offsets among the launch's arguments
        self.slots: dict[Key, _Slot] = {}
        self.constants: dict[Key, Value] = {}
        self._size = WARP_STATE.itemsize
        self._next_small = 0

    @property
    def nbytes(self) -> int:
        return self._size

    def take(self, nbytes: int) -> int:
        """Masks and scalars are packed together."""
        if nbytes <= 8 and self._next_small % _LINE:
            self._next_small += 8
            return self._next_small - 8
        offset, self._size = self._size, self._size + round_up(nbytes, _LINE)
        if nbytes <= 8:
            self._next_small = offset + 8
        return offset


class Registers:
    """The registers as the lanes of `mask` see them, during one step in one scope."""

    def __init__(self, layout: Layout, scope: Scope, context: Record, state: Record, mask: Value) -> None:
        self.scope, self.context, self.state, self.mask = scope, context, state, mask
        self.code = mask.code
        self._layout = layout
        self._values: dict[Key, Value] = {}
        self._written: dict[Key, None] = {}

    def _slot(self, key: Key, dtype: np.dtype, lanes: bool = True) -> _Slot:
        if key not in self._layout.slots:
            nbytes = 4 if dtype == PRED else dtype.itemsize * (WARP if lanes else 1)
            self._layout.slots[key] = _Slot(self._layout.take(nbytes), lanes or dtype == PRED)
        return self._layout.slots[key]

    def _get(self, key: Key, dtype: np.dtype) -> Value:
        if key not in self._values and key in self._layout.constants:
            return self._layout.constants[key]
        if key not in self._values:
            slot = self._slot(key, dtype)
            address = self.state.address + slot.offset
            self._values[key] = address.load(U32).predicates() if dtype == PRED else address.load(dtype, slot.lanes)
        return self._values[key]

    def _set(self, key: Key, value: Value) -> None:
        self._values[key], self._written[key] = value, None

    def write_back(self, live: Container[str]) -> None:
        flow = self.scope.operands.flow
        for key in self._written:
            name, value = key[1], self._values[key]
            if isinstance(name, str) and name not in live:
                continue
            once = isinstance(name, str) and len(flow.writers.get(name, ())) == 1 and name not in flow.unset
            is_fixed = once and not value.lanes and key not in self._layout.slots
            if is_fixed and not value.text.startswith("%"):
                self._layout.constants[key] = value
                continue
            slot = self._slot(key, value.dtype, lanes=not is_fixed)
            address = self.state.address + slot.offset
            if value.dtype == PRED:
                address.store(value.mask() & self.mask | address.load(U32) & ~self.mask)
            elif slot.lanes:
                address.store(self.mask.predicates().choose(value, address.load(value.dtype, lanes=True)))
            else:
                address.store(value)

    def read(self, operand: ptx.Operand, dtype: np.dtype) -> Value:
        operands, code = self.scope.operands, self.code
        match operand:
            case ptx.Register(name):
                value = self._get((self.scope, name), operands.register_type(name))
                return (value if value.dtype.itemsize == dtype.itemsize else value.bits.astype(unsigned(dtype))).view(
                    dtype
                )
            case ptx.Negated(register):
                return ~self.read(register, PRED)
            case ptx.Immediate():
                return code.constant(operand.array(dtype).view(unsigned(dtype)).item(), unsigned(dtype)).view(dtype)
            case ptx.Special(name):
                return self._special(name).astype(dtype)
            case ptx.Symbol(name, offset):
                region = self.scope.regions.get(name)
                address = region.address if region else operands.module.address(name)
                if address is not None:
                    return code.constant(address + offset, dtype)
        raise Undecodable

    def write(self, operand: ptx.Operand, value: Value) -> None:
        """In a wider register, a value is extended as its sign says."""
        if isinstance(operand, ptx.Register):
            size = self.scope.operands.register_type(operand.name).itemsize
            if size != value.dtype.itemsize:
                value = (value if value.dtype.kind == "i" else value.bits).astype(np.dtype(f"u{size}"))
            self._set((self.scope, operand.name), value)
        elif not isinstance(operand, ptx.Sink):
            raise Undecodable

    def _word_key(self, parameter: str, offset: int) -> Key:
        scope, name = self.scope.borrowed.get(parameter, (self.scope, parameter))
        return scope, (name, offset // 4)

    def _word(self, key: Key) -> Value:
        """What nothing has stored, such as padding, is zero."""
        return self._get(key, U32) if key in self._values or key in self._layout.slots else self.code.constant(0, U32)

    def read_parameter(self, name: str, offset: int, dtype: np.dtype) -> Value:
        if self.scope.caller is None and name in self._layout.parameters:
            if not 0 <= offset <= self.scope.operands.parameters[name].size - dtype.itemsize:
                raise Undecodable
            return (self.context["parameters"] + (self._layout.parameters[name] + offset)).load(dtype)
        if offset % dtype.itemsize:
            raise Undecodable
        low = self._word(self._word_key(name, offset))
        if dtype.itemsize == 8:
            return (self._word(self._word_key(name, offset + 4)).astype(U64) << 32 | low.astype(U64)).view(dtype)
        return (low >> offset % 4 * 8).astype(unsigned(dtype)).view(dtype)

    def write_parameter(self, name: str, offset: int, value: Value) -> None:
        key, bits, shift = self._word_key(name, offset), value.bits, offset % 4 * 8
        if offset % value.dtype.itemsize or (self.scope.caller is None and name in self._layout.parameters):
            raise Undecodable
        if bits.width == 64:
            self._set(self._word_key(name, offset + 4), (bits >> 32).astype(U32))
        others = self._word(key) & ~((1 << bits.width) - 1 << shift) if bits.width < 32 else 0
        self._set(key, bits.astype(U32) << shift | others)

    def _special(self, name: str) -> Value:
        context, lanes = self.context, self.code.lane_numbers()
        kind, _, axis = name[1:].partition(".")
        if name.startswith(CLOCKS):  # as a vector, so that it is never taken for a value that stays the same
            return (context["steps"] * _TICKS_PER_STEP >> (32 if name.endswith("_hi") else 0)).spread()
        if kind in ("tid", "ctaid", "ntid", "nctaid") and axis in ("x", "y", "z"):
            return (self.state if kind == "tid" else context)[f"{kind}_{axis}"].astype(U32)
        own = lanes.like(1) << lanes
        others = {
            "%laneid": lanes,
            "%warpid": (context["first_thread"] >> 5).astype(U32).spread(),
            "%nwarpid": lanes.like(64),
            "%smid": (context["block"] % MULTIPROCESSORS).astype(U32),
            "%nsmid": lanes.like(MULTIPROCESSORS),
            "%lanemask_eq": own,
            "%lanemask_lt": own - 1,
            "%lanemask_le": own + own - 1,
            "%lanemask_ge": -own,
            "%lanemask_gt": -(own + own),
            "%dynamic_smem_size": context["dynamic_shared"].astype(U32),
            RESERVED_SHARED.name: lanes.like(RESERVED_SHARED.address),
        }
        if name not in others:
            raise Undecodable
        return others[name]
