"""Reads a library's DWARF into a `DebugInfo`. Only the student's own functions and variables are kept."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.elf.elffile import ELFFile

from cuda_clinic.hosts.cpp.debuginfo import VOID, DebugInfo, Function, Member, Type, Variable

StartOf = Callable[[str], int | None]  # the lines before a file in the listing; None if it is not the student's
_ALIASES = {f"DW_TAG_{name}" for name in ("typedef", "const_type", "volatile_type", "restrict_type")}
_STRUCTS = {f"DW_TAG_{name}_type" for name in ("structure", "class", "union")}
_POINTERS: dict[str, Any] = {
    "DW_TAG_pointer_type": "pointer",
    "DW_TAG_reference_type": "reference",
    "DW_TAG_rvalue_reference_type": "reference",
}
_NUMBERS = {2: "b", 3: "c", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u"}  # by DW_AT_encoding
_LIBRARY_NAMESPACE = re.compile(r"std|thrust|cub|cuda|nv\w*|__\w+")
_OPAQUE = re.compile(r"basic_\w*(stream|ios|buf)|_IO_FILE|locale")  # large, and never the owner of an array
_CUDA_STRUCT = re.compile(r"cuda(DeviceProp|\w+Attributes|Memcpy3DParms|LaunchConfig_st|LaunchAttribute_st)")


def read_debug_info(elf: Any, start_of: StartOf) -> DebugInfo:
    info, rows = DebugInfo(), {}
    dwarf = ELFFile(elf).get_dwarf_info(relocate_dwarf_sections=False)
    for unit in dwarf.iter_CUs():
        reader = _UnitReader(info, unit, dwarf.line_program_for_CU(unit), start_of)
        for address, line in reader.lines():
            if line is not None or address not in rows:  # one function's end may be the next one's start
                rows[address] = line or 0
        reader.read_scope(unit.get_top_DIE())
    info.line_starts = sorted(rows)
    info.lines = [rows[address] for address in info.line_starts]
    info.functions.sort(key=lambda function: function.start)
    return info


def _holder(entry: Any, attribute: str) -> Any:
    """The entry that states an attribute for this one: a definition leaves much to its declaration."""
    while entry is not None and attribute not in entry.attributes:
        link = next((each for each in ("DW_AT_specification", "DW_AT_abstract_origin") if each in entry.attributes), "")
        entry = entry.get_DIE_from_attribute(link) if link else None
    return entry


def _value(entry: Any, attribute: str, default: Any = None) -> Any:
    holder = _holder(entry, attribute)
    return default if holder is None else holder.attributes[attribute].value


def _name(entry: Any) -> str:
    return _value(entry, "DW_AT_name", b"").decode(errors="replace")


def _type_entry(entry: Any) -> Any:
    """An entry's type, without typedefs and qualifiers. None for void."""
    holder = _holder(entry, "DW_AT_type")
    found = holder and holder.get_DIE_from_attribute("DW_AT_type")
    return _type_entry(found) if found and found.tag in _ALIASES else found


class _UnitReader:
    def __init__(self, info: DebugInfo, unit: Any, program: Any, start_of: StartOf) -> None:
        self._info, self._program = info, program
        self._expressions = DWARFExprParser(unit.structs)
        folders = [b"", *program["include_directory"]]
        paths = (os.path.join(folders[file.dir_index], file.name) for file in program["file_entry"])
        self._starts = [None, *(start_of(os.fsdecode(path)) for path in paths)]  # DWARF 4 counts files from 1

    def lines(self) -> Iterator[tuple[int, int | None]]:
        """Where each line's code starts. None ends a run of code."""
        for state in (entry.state for entry in self._program.get_entries() if entry.state):
            start = self._starts[state.file]
            yield state.address, None if state.end_sequence else 0 if start is None else start + state.line

    def _line(self, entry: Any) -> int:
        start = self._starts[_value(entry, "DW_AT_decl_file", 0)]
        return 0 if start is None else start + _value(entry, "DW_AT_decl_line", 0)

    def read_scope(self, scope: Any) -> None:
        for entry in scope.iter_children():
            if entry.tag == "DW_TAG_subprogram" and _value(entry, "DW_AT_low_pc"):
                self._read_function(entry)
            elif entry.tag == "DW_TAG_variable" and "DW_AT_location" in entry.attributes and self._line(entry):
                self._read_variable(entry, [])
            elif entry.tag == "DW_TAG_namespace" and not _LIBRARY_NAMESPACE.fullmatch(_name(entry)):
                self.read_scope(entry)
            elif entry.tag in _STRUCTS and _CUDA_STRUCT.fullmatch(_name(entry)):
                self._info.cuda_structs[_name(entry)] = self._type(entry)
            elif entry.tag in _STRUCTS and self._line(entry):
                self.read_scope(entry)

    def _read_function(self, entry: Any) -> None:
        # nvcc writes a kernel's host half into a file of its own, and it has the kernel's parameters.
        if not self._line(entry) and _name(entry) != "operator()" and "._omp_fn." not in _name(entry):
            return
        variables: list[Variable] = []
        parameters = [each for each in _with_packs(entry) if each.tag == "DW_TAG_formal_parameter"]
        self._read_block(entry, variables)
        start = _value(entry, "DW_AT_low_pc")
        types = tuple(self._type(_type_entry(each)) for each in parameters)
        stop = start + _value(entry, "DW_AT_high_pc")
        self._info.functions.append(Function(_name(entry), start, stop, types, tuple(variables)))

    def _read_block(self, block: Any, variables: list[Variable]) -> None:
        for entry in block.iter_children():
            if entry.tag in ("DW_TAG_variable", "DW_TAG_formal_parameter"):
                self._read_variable(entry, variables)
            elif entry.tag == "DW_TAG_lexical_block":
                self._read_block(entry, variables)
            elif entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes:  # an OpenMP region
                self._read_function(entry)
            elif entry.tag in _STRUCTS:  # a lambda, or a local class
                self.read_scope(entry)

    def _place(self, entry: Any, attribute: str) -> tuple[str, int]:
        """The steps that find a value, such as "fbreg deref", and the number that the first one takes."""
        found = entry.attributes.get(attribute)
        if found is None or found.form != "DW_FORM_exprloc" or not found.value:
            return "", 0
        steps = self._expressions.parse_expr(found.value)
        return " ".join(step.op_name.removeprefix("DW_OP_") for step in steps), (steps[0].args or [0])[0]

    def _read_variable(self, entry: Any, variables: list[Variable]) -> None:
        name, (steps, place) = _name(entry), self._place(entry, "DW_AT_location")
        if not name or name.startswith("__") or not steps:
            return
        kind = _type_entry(entry)
        variable = Variable(name, self._type(kind), place, self._line(entry))
        if steps == "addr":
            self._info.statics.append(variable)
        elif steps == "fbreg":
            variables.append(variable)
        elif steps == "fbreg deref" and kind.tag != "DW_TAG_array_type":  # an object that was passed by value
            self._info.types[-variable.type] = Type("reference", 8, target=variable.type)
            variables.append(replace(variable, type=-variable.type))
        elif steps == "fbreg deref":
            places = [self._place(each, "DW_AT_upper_bound") for each in kind.iter_children()]
            indices, fixed = tuple(at for how, at in places if how == "fbreg deref"), 1
            for length in _lengths(kind):
                fixed *= length or 1
            if indices:
                item = self._type(_type_entry(kind))
                variables.append(replace(variable, type=item, last_indices=indices, fixed_length=fixed))

    def _type(self, entry: Any) -> int:
        if entry is None:
            return VOID
        if entry.offset not in self._info.types:
            self._info.types[entry.offset] = Type("other")  # a struct may point to itself
            self._info.types[entry.offset] = self._read_type(entry)
        return entry.offset

    def _read_type(self, entry: Any) -> Type:
        size, name, types = _value(entry, "DW_AT_byte_size", 0), _name(entry), self._info.types
        if entry.tag in _POINTERS:
            return Type(_POINTERS[entry.tag], 8, target=self._type(_type_entry(entry)))
        if entry.tag == "DW_TAG_array_type":
            array, item = Type("other"), self._type(_type_entry(entry))
            for depth, length in enumerate(reversed(_lengths(entry))):
                if depth:  # an inner dimension has no entry of its own, so it takes a key inside this one's
                    item, types[entry.offset + depth] = entry.offset + depth, array
                array = Type("array", length * self._size(item), target=item)
            return array
        if entry.tag in _STRUCTS and not _OPAQUE.match(name):
            types[entry.offset] = Type("other", size)
            members = tuple(self._members(entry))
            is_library = not self._line(entry) and ("<" in name or name.startswith("_"))
            return Type("struct", size, name, members=members, is_library=is_library)
        code = "i" if entry.tag == "DW_TAG_enumeration_type" else _NUMBERS.get(_value(entry, "DW_AT_encoding"))
        return Type("number", size, f"{code}{size}") if code and size <= 8 else Type("other", size)

    def _size(self, key: int) -> int:
        return self._info.type(key).size

    def _members(self, entry: Any) -> Iterator[Member]:
        for child in entry.iter_children():
            attributes = child.attributes
            is_plain = not {"DW_AT_declaration", "DW_AT_bit_size"} & attributes.keys()
            offset = _value(child, "DW_AT_data_member_location", 0)
            if child.tag in ("DW_TAG_member", "DW_TAG_inheritance") and is_plain and isinstance(offset, int):
                yield Member(_name(child), offset, self._type(_type_entry(child)))


def _lengths(array: Any) -> list[int]:
    """An array type's dimensions, outermost first. One that is not constant is 0."""
    bounds = (_value(each, "DW_AT_upper_bound") for each in array.iter_children())
    return [bound + 1 if isinstance(bound, int) and 0 <= bound < 1 << 40 else 0 for bound in bounds]


def _with_packs(function: Any) -> Iterator[Any]:
    for child in function.iter_children():
        yield from child.iter_children() if child.tag == "DW_TAG_GNU_formal_parameter_pack" else [child]
