"""Turns the operands of an instruction into closures that read and write a group's registers."""

from collections.abc import Callable, Sequence

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.events import Sink, UndefinedUse
from cuda_clinic.emulator.execute.specials import special
from cuda_clinic.emulator.execute.state import Group
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import CARRY, Flow
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.loading import LoadedCode
from cuda_clinic.emulator.storage import UNSIGNED

Reader = Callable[[Group], np.ndarray]
MaskReader = Callable[[Group], np.ndarray | None]
Writer = Callable[[Group, np.ndarray, np.ndarray | None], None]
BOOL, U32, U64, I64 = (np.dtype(kind) for kind in (bool, np.uint32, np.uint64, np.int64))


class Undecodable(Exception):
    """The emulator does not know this form of an instruction."""


def dtype_of(name: str) -> np.dtype:
    """The array type for a PTX type. Formats that NumPy lacks are plain bits."""
    size = ptx.TYPE_SIZES.get(name)
    if size not in UNSIGNED:
        raise Undecodable
    if name == "pred":
        return BOOL
    kind = "f" if name in ("f16", "f32", "f64") else "i" if name[0] == "s" else "u"
    return np.dtype(f"{kind}{size}")


def bits_of(dtype: np.dtype) -> np.dtype:
    """The type of a value's mask of undefined bits."""
    return BOOL if dtype == BOOL else np.dtype(UNSIGNED[dtype.itemsize])


def fill(chosen: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A mask with every bit set where `chosen` is true."""
    return chosen if dtype == BOOL else -chosen.astype(bits_of(dtype))


def items_of(operand: ptx.Operand) -> tuple[ptx.Operand, ...]:
    if isinstance(operand, ptx.Pair):
        return operand.first, operand.second
    return operand.items if isinstance(operand, ptx.Vector | ptx.OperandList) else (operand,)


def check_defined(group: Group, site: Site, sink: Sink, names: Sequence[str]) -> None:
    """Report undefined bits in registers that must have none. They then count as defined, to report them once."""
    for name in names:
        mask = group.undefined.pop(name, None)
        if mask is not None:
            threads = group.threads[spread(mask != 0, len(group.threads))]
            group.wave.observer.used_undefined(
                UndefinedUse(site, group.frame.flow, group.line(site), threads, sink, [name])
            )


class Operands:
    """The operands of one function."""

    def __init__(self, module: LoadedCode, flow: Flow) -> None:
        self.module = module
        self.flow = flow
        function = flow.function
        variables = (*function.params, *function.returns, *function.variables.values())
        self.parameters = {variable.name: variable for variable in variables if variable.space == "param"}
        self._locals = {variable.name for variable in variables if variable.space == "local"}

    def register_type(self, name: str) -> np.dtype:
        return BOOL if name == CARRY else dtype_of(self.flow.function.registers[name])

    def space_of(self, symbol: str) -> str:
        if symbol in self._locals or symbol in self.parameters:
            return "local"  # a parameter whose address is taken gets a copy in local memory
        return "shared" if symbol in self.module.shared else "global"

    def reader(self, operand: ptx.Operand, dtype: np.dtype) -> Reader:
        match operand:
            case ptx.Register(name):
                return self._register(name, dtype)
            case ptx.Negated(ptx.Register(name)):
                return lambda group: ~group.registers[name]
            case ptx.Immediate():
                value = operand.array(dtype)
                return lambda group: value
            case ptx.Special(name) if read := special(name):
                return lambda group: read(group).astype(dtype, copy=False)
            case ptx.Symbol(name, offset):
                return self._symbol(name, offset, dtype)
        raise Undecodable

    def _register(self, name: str, dtype: np.dtype) -> Reader:
        held = self.register_type(name)
        if held.itemsize != dtype.itemsize:
            wide, narrow = bits_of(held), bits_of(dtype)
            return lambda group: group.registers[name].view(wide).astype(narrow).view(dtype)

        def read(group: Group) -> np.ndarray:
            value = group.registers[name]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _symbol(self, name: str, offset: int, dtype: np.dtype) -> Reader:
        if self.space_of(name) == "local":
            return lambda group: np.array([group.frame.regions[name].address + offset], dtype)
        address = self.module.address(name)
        if address is None:
            raise Undecodable
        return self.reader(ptx.Immediate(address + offset), dtype)

    def mask_reader(self, operand: ptx.Operand, dtype: np.dtype) -> MaskReader:
        """The operand's undefined bits, or None."""
        register = operand.register if isinstance(operand, ptx.Negated) else operand
        if not isinstance(register, ptx.Register):
            return lambda group: None
        name, bits = register.name, bits_of(dtype)

        def read(group: Group) -> np.ndarray | None:
            mask = group.undefined.get(name)
            return None if mask is None else mask.astype(bits, copy=False)

        return read

    def writer(self, operand: ptx.Operand, dtype: np.dtype) -> Writer:
        """Stores a value and its mask. In a wider register, both are extended as the value's sign says."""
        if isinstance(operand, ptx.Sink):
            return lambda group, value, mask: None
        if not isinstance(operand, ptx.Register):
            raise Undecodable
        name, size = operand.name, self.register_type(operand.name).itemsize
        if size == dtype.itemsize:
            return lambda group, value, mask: group.set(name, value, mask)
        narrow, wide = dtype if dtype.kind == "i" else bits_of(dtype), UNSIGNED[size]

        def write(group: Group, value: np.ndarray, mask: np.ndarray | None) -> None:
            group.set(name, value.view(narrow).astype(wide), None if mask is None else mask.view(narrow).astype(wide))

        return write
