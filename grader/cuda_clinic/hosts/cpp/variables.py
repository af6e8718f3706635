"""The program's variables as they stand now, and the pointers that can be reached from them."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass

from cuda_clinic.hosts.cpp.debuginfo import DebugInfo, Function, Variable
from cuda_clinic.hosts.cpp.process import Process, Request

_MOST_POINTERS = 600  # that one search looks at
_MOST_ITEMS = 64  # of one array
_DEEPEST = 3  # heap blocks in a row
_LARGEST_FRAME = 8 << 20


@dataclass(frozen=True)
class Frame:
    """A running function of the student's."""

    line: int
    function: Function | None
    base: int


@dataclass(frozen=True)
class Object:
    """Values of one type that lie side by side: a variable, or the contents of a heap block."""

    name: str
    address: int
    nbytes: int
    type: int
    storage: str  # "local", "global" or "heap"
    is_sequence: bool = False  # `type` is that of each element, and `name` can be indexed


@dataclass(frozen=True)
class Pointer:
    expression: str
    value: int
    target: int  # the type that it points to
    container: str  # the library class that holds it, such as "vector"; empty for a plain pointer


def word_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


class Variables:
    def __init__(self, process: Process, info: DebugInfo) -> None:
        self._process, self.info = process, info
        self._has_pointers: dict[int, bool] = {}

    def frames(self, request: Request | None) -> list[Frame]:
        """Innermost first. Frames of libraries and of the toolkit's headers are left out."""
        found = []
        for frame in request.frames[: request.depth] if request else ():
            if line := self.line_at(frame.code):
                found.append(Frame(line, self.info.function(frame.code - self._process.base), frame.base))
        return found

    def line_at(self, code: int) -> int | None:
        return self.info.line(code - self._process.base)

    def objects(self, frames: list[Frame]) -> Iterator[Object]:
        """The variables of some frames, then the static ones."""
        for frame in frames:
            declared = frame.function.variables if frame.function and frame.base else ()
            yield from filter(None, (self._local(frame, each) for each in declared if each.line <= frame.line))
        for each in self.info.statics:
            yield Object(
                each.name, self._process.base + each.place, self.info.type(each.type).size, each.type, "global"
            )

    def _local(self, frame: Frame, variable: Variable) -> Object | None:
        address, nbytes = frame.base + variable.place, self.info.type(variable.type).size
        if not variable.last_indices:
            return Object(variable.name, address, nbytes, variable.type, "local")
        address, nbytes = word_at(address), nbytes * variable.fixed_length
        for place in variable.last_indices:
            nbytes *= word_at(frame.base + place) + 1
        is_made = frame.base - _LARGEST_FRAME < address < address + nbytes <= frame.base
        return Object(variable.name, address, nbytes, variable.type, "local", is_sequence=True) if is_made else None

    def expression(self, whole: Object, address: int) -> tuple[str, int]:
        """The name and type of the pointer or number at an address in an object."""
        size = self.info.type(whole.type).size or whole.nbytes
        index, offset = divmod(address - whole.address, size)
        path, kind = self.info.path(whole.type, offset)
        if not whole.is_sequence:
            return whole.name + path, kind
        if whole.nbytes == size and path.startswith("."):
            return f"{whole.name}->{path[1:]}".removeprefix("this->"), kind
        return f"{whole.name}[{index}]{path}", kind

    def pointers(self, frames: list[Frame]) -> Iterator[Pointer]:
        """Those in variables come before those in the heap blocks that they lead to."""
        level, seen, allowance = list(self.objects(frames)), set(), _MOST_POINTERS
        for _ in range(_DEEPEST):
            further = []
            for whole in level:
                for pointer in self._pointers_in(whole):
                    yield pointer
                    allowance -= 1
                    if allowance < 0:
                        return
                    block = self._process.heap_block(pointer.value)
                    if block and block.address == pointer.value and not block.freed_at and block.address not in seen:
                        seen.add(block.address)
                        further.append(
                            Object(pointer.expression, block.address, block.size, pointer.target, "heap", True)
                        )
            level = further

    def _pointers_in(self, whole: Object) -> Iterator[Pointer]:
        size = self.info.type(whole.type).size
        for index in range(min(whole.nbytes // size, _MOST_ITEMS) if size and self._holds_pointers(whole.type) else 0):
            for offset, target, container in self._slots(whole.type, whole.address + index * size, ""):
                if value := word_at(offset):
                    yield Pointer(self.expression(whole, offset)[0], value, target, container)

    def _slots(self, key: int, address: int, container: str) -> Iterator[tuple[int, int, str]]:
        kind = self.info.type(key)
        if kind.kind in ("pointer", "reference"):
            yield address, kind.target, container
        elif kind.kind == "array" and self._holds_pointers(kind.target):
            size = self.info.type(kind.target).size
            for index in range(min(kind.size // size, _MOST_ITEMS)):
                yield from self._slots(kind.target, address + index * size, container)
        else:
            container = container or (kind.name.partition("<")[0] if kind.is_library else "")
            for member in kind.members:
                yield from self._slots(member.type, address + member.offset, container)

    def _holds_pointers(self, key: int) -> bool:
        if key not in self._has_pointers:
            kind = self.info.type(key)
            inner = [kind.target] if kind.kind == "array" else [member.type for member in kind.members]
            self._has_pointers[key] = kind.kind in ("pointer", "reference") or any(map(self._holds_pointers, inner))
        return self._has_pointers[key]
