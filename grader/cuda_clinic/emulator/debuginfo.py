"""Which registers hold the source's variables, from the DWARF sections of PTX that was compiled with `-G`."""

import inspect
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

_SECTION = re.compile(r"\.section\s+\.(debug_(?:info|abbrev|loc))\s*\{([^}]*)\}")
_DATA = re.compile(r"^\s*\.b(8|16|32|64)\s+([^/\n]+)", re.MULTILINE)
_NUMPY_KINDS = {2: "u", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u"}  # by DW_AT_encoding
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_typedef")


@dataclass(frozen=True)
class SourceVariable:
    """A local variable or parameter that is a plain number."""

    name: str
    dtype: str  # NumPy's, such as "i4"
    registers: frozenset[str]  # each holds it in some part of the function


def source_variables(ptx: str, function: str) -> list[SourceVariable]:
    """Those of the function with a lowered name, in order of declaration."""
    sections = {name: _assemble(text) for name, text in _SECTION.findall(ptx)}
    if "debug_info" not in sections:
        return []
    given: dict[str, Any] = {name: None for name in inspect.signature(DWARFInfo).parameters if name.endswith("_sec")}
    for name, data in sections.items():
        given[f"{name}_sec"] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
    dwarf = DWARFInfo(DwarfConfig(little_endian=True, machine_arch="x64", default_address_size=8), **given)
    entries = (entry for unit in dwarf.iter_CUs() for entry in unit.iter_DIEs() if entry.tag == "DW_TAG_subprogram")
    bodies = (entry for entry in entries if "DW_AT_low_pc" in entry.attributes)
    own = (entry for entry in bodies if _attribute(entry, "DW_AT_MIPS_linkage_name") == function.encode())
    return [variable for entry in own for variable in _variables(dwarf, entry)]


def _assemble(text: str) -> bytes:
    """A section's name stands for offset 0. A label has no address here, and only has to differ from 0."""
    data = bytearray()
    for bits, items in _DATA.findall(text):
        for item in map(str.strip, items.split(",")):
            number = item.partition("+")[2] or "0" if item[0] == "." else item if item[0] in "-0123456789" else "1"
            data += (int(number, 0) % 2 ** int(bits)).to_bytes(int(bits) // 8, "little")
    return bytes(data)


def _declaration(entry: Any, attribute: str) -> Any:
    """The entry that has an attribute: inlined code and methods leave most of theirs to another."""
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if attribute not in entry.attributes and link in entry.attributes:
            entry = entry.get_DIE_from_attribute(link)
    return entry if attribute in entry.attributes else None


def _attribute(entry: Any, attribute: str) -> Any:
    holder = _declaration(entry, attribute)
    return holder and holder.attributes[attribute].value


def _variables(dwarf: Any, scope: Any) -> Iterator[SourceVariable]:
    for entry in scope.iter_children():
        name = _attribute(entry, "DW_AT_name")
        if name and "DW_AT_location" in entry.attributes and (dtype := _dtype(entry)):
            yield SourceVariable(name.decode(errors="replace"), dtype, frozenset(_registers(dwarf, entry)))
        yield from _variables(dwarf, entry)


def _dtype(entry: Any) -> str | None:
    while holder := _declaration(entry, "DW_AT_type"):
        entry = holder.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in _QUALIFIERS:
            kind = _NUMPY_KINDS.get(_attribute(entry, "DW_AT_encoding")) if entry.tag == "DW_TAG_base_type" else None
            return kind and f"{kind}{_attribute(entry, 'DW_AT_byte_size')}"
    return None


def _registers(dwarf: Any, entry: Any) -> Iterator[str]:
    """A register's number is its name, read as the digits of a number in base 256."""
    location = entry.attributes["DW_AT_location"].value
    expressions = [location]
    if isinstance(location, int):
        expressions = [each.loc_expr for each in dwarf.location_lists().get_location_list_at_offset(location, entry)]
    for expression in expressions:
        operations = DWARFExprParser(entry.cu.structs).parse_expr(expression)
        if [each.op_name for each in operations] == ["DW_OP_regx"]:
            number = operations[0].args[0]
            yield number.to_bytes((number.bit_length() + 7) // 8, "big").decode()
