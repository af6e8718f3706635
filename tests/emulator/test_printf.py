import ctypes
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_clinic.emulator.printf import Printed, format_printf

STRINGS = {16: b"ghij", 32: "é".encode()}


def printf(template, layout="", *values):
    buffer = struct.pack(layout, *values)
    return format_printf(template.encode(), lambda offset, size: buffer[offset : offset + size], STRINGS.__getitem__)


def test_arguments_are_aligned_to_their_size():
    assert printf("%d %f %c %lld%%\n", "idiq", -1, 2.5, 97, 2**40) == Printed("-1 2.500000 a 1099511627776%\n", 4)


def test_strings_and_pointers():
    assert printf("%.2s|%3s|%s|%p|%p", "5Q", 16, 32, 0, 0, 255).text == "gh| é|(null)|(nil)|0xff"


@pytest.mark.parametrize(("template", "text"), [("%y %d", "%y 3"), ("end %", "end %")])
def test_an_unknown_specifier_is_printed_as_it_is(template, text):
    assert printf(template, "i", 3).text == text


def test_where_an_h100_differs_from_c():
    big = 0x12389AB
    assert printf("%hd %hu %hhd %hhu|%ld", "4i2q", *[big] * 4, -1, 2**40).text == "-30293 35243 -85 255|1099511627776"
    assert printf("%.*f|%.*s|") == Printed("%.*f|%.*s|", 0)
    assert printf("%*d|%d", "3i", 5, 1, 7) == Printed("    1|7", 3)


def test_a_huge_width_is_cut_down():
    assert len(printf("%99999999999d", "i", 1).text) == 2**20


fields = st.tuples(st.text("-+ #0", max_size=3), st.sampled_from(["", "1", "12"]), st.sampled_from(["", ".0", ".3"]))
integers = st.tuples(
    st.sampled_from(["d", "i", "u", "o", "x", "hd", "hX", "lld", "lu"]), st.integers(-(2**63), 2**63 - 1)
)
floats = st.tuples(st.sampled_from("fFeEgGaA"), st.floats())


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(fields, integers | floats)
def test_numbers_are_formatted_as_the_c_library_does(field, argument):
    """The driver hands each specifier to the host's C library."""
    kind, value = argument
    template = "%" + "".join(field) + kind
    layout, c_type = ("d", ctypes.c_double) if isinstance(value, float) else ("q", ctypes.c_longlong)
    expected = ctypes.create_string_buffer(512)
    ctypes.CDLL(None).snprintf(expected, len(expected), template.encode(), c_type(value))
    assert printf(template, layout, value).text == expected.value.decode()
