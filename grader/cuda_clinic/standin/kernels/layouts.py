"""Comparing a C++ type with the NumPy dtype that is meant to match it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.signature import Type
from cuda_clinic.findings import Layout, Member
from cuda_clinic.runtime.records import leaves


@dataclass(frozen=True)
class Leaf:
    """One number, pointer or array of them inside a record."""

    name: str
    offset: int
    dtype: np.dtype  # of one item
    size: int  # of all items
    spelt: str

    @property
    def is_bytes(self) -> bool:
        return is_bytes(self.dtype)


def is_bytes(dtype: np.dtype) -> bool:
    return (dtype.kind in "iu" and dtype.itemsize == 1) or (dtype.kind in "VS" and not dtype.names)


def same_number(first: np.dtype, second: np.dtype) -> bool:
    """Whether two dtypes hold the same bits for the same value. Signedness makes no difference."""
    kinds = {"f" if dtype.kind == "c" else "i" if dtype.kind in "ubmM" else dtype.kind for dtype in (first, second)}
    sizes = {dtype.itemsize // (2 if dtype.kind == "c" else 1) for dtype in (first, second)}
    # A kernel without the half-precision header handles halves as 16-bit integers.
    return len(sizes) == 1 and (len(kinds) == 1 or sizes == {2})


def dtype_of(kind: Type) -> np.dtype:
    """The dtype of one item of a type. A struct whose members are unknown is just so many bytes."""
    if kind.stars:
        return np.dtype(np.uint64)
    if kind.category == "struct" and kind.fields:
        formats = [(dtype_of(f.type), (f.type.count,)) if f.type.count > 1 else dtype_of(f.type) for f in kind.fields]
        names, offsets = [field.name for field in kind.fields], [field.offset for field in kind.fields]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": kind.base_size})
    integer = "u" if kind.name.startswith("unsigned") else "i"
    code = {"bool": "b", "int": integer, "float": "f", "complex": "c"}.get(kind.category, "V")
    return np.dtype(f"{code}{kind.base_size}")


def kernel_leaves(kind: Type, start: int = 0, path: str = "") -> Iterator[Leaf]:
    if kind.stars or not kind.fields:
        yield Leaf(path, start, dtype_of(kind), kind.size, str(kind))
        return
    for index in range(kind.count):
        item = f"{path}[{index}]" if kind.count > 1 else path
        for field in kind.fields:
            offset = start + index * kind.base_size + field.offset
            yield from kernel_leaves(field.type, offset, f"{item}.{field.name}".lstrip("."))


def array_leaves(dtype: np.dtype) -> list[Leaf]:
    return [
        Leaf(name, offset, leaf.base, leaf.itemsize, f"{leaf.base}{list(leaf.shape) or ''}")
        for name, offset, leaf in leaves(dtype)
    ]


def first_difference(kind: Type, dtype: np.dtype, allow_pieces: bool = False) -> str:
    """A sentence on the first member that a record places or types differently from a struct; empty if none.

    `allow_pieces` passes an integer member, named like no field, that holds a part of a field or several whole ones.
    """
    in_dtype = [leaf for leaf in array_leaves(dtype) if not leaf.is_bytes or leaf.size == 1]
    by_name = {leaf.name: leaf for leaf in in_dtype}
    for ours in kernel_leaves(kind):
        namesake = by_name.get(ours.name)
        if namesake and namesake.offset != ours.offset:
            return (
                f"`{ours.name}` starts at byte {ours.offset} in the struct, and at byte {namesake.offset} in the dtype."
            )
        if ours.is_bytes and not (namesake and ours.size == 1):
            continue
        for other in in_dtype:
            overlaps = other.offset < ours.offset + ours.size and ours.offset < other.offset + other.size
            in_step = same_number(ours.dtype, other.dtype) and (other.offset - ours.offset) % ours.dtype.itemsize == 0
            narrow, wide = sorted((ours, other), key=lambda leaf: leaf.dtype.itemsize)
            is_inside = wide.offset <= narrow.offset and narrow.offset + narrow.size <= wide.offset + wide.size
            is_piece = is_inside and narrow.dtype.itemsize < wide.dtype.itemsize and ours.dtype.kind in "iu"
            if allow_pieces and is_piece and not namesake:
                continue
            if overlaps and not in_step and (other is namesake or not other.is_bytes):
                return (
                    f"The struct has `{ours.spelt} {ours.name}` at byte {ours.offset}, "
                    f"where the dtype has the field `{other.name}`, of type {other.spelt}, at byte {other.offset}."
                )
    return ""


def used_size(kind: Type) -> int:
    """A struct's size without the padding at its end."""
    return max(leaf.offset + leaf.size for leaf in kernel_leaves(kind))


def both_layouts(kind: Type, dtype: np.dtype, holder: str) -> tuple[Layout, Layout]:
    def members(found: list[Leaf]) -> tuple[Member, ...]:
        return tuple(Member(leaf.name, leaf.spelt, leaf.offset, leaf.size) for leaf in found[:64])

    ours = members(list(kernel_leaves(kind))) if kind.fields else ()
    return (
        Layout(f"{f'struct {kind.name}' if kind.name else 'the struct'}, in the kernel", kind.size, ours),
        Layout(f"the dtype of {holder.replace('`', '')}, on the host", dtype.itemsize, members(array_leaves(dtype))),
    )
