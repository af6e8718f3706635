import pytest

from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["id,name\r\nzm,Zoë Müller\r\n", "2027-03-01 13:00:00 UTC", "print('5 € a day')\n"])
def test_each_promised_encoding_is_read_and_written_back(text, encoding):
    found = decode(text.encode(encoding))
    assert (found.text, found.text.encode(found.encoding)) == (text, text.encode(encoding))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "id,name\n58,محمد\n30,Bo\n",
        "# ×\nx=1",
        "<meta charset=windows-1252> é",
        "→",
        "id,name\nap,Al\0Poe\n",
        "{}\0\0\0\0",
    ],
)
def test_utf_8_is_never_taken_for_something_else(text):
    assert decode(text.encode()).text == text


def test_a_named_encoding_is_used_or_refused():
    assert decode("Иван".encode("cp1251"), "cp1251").text == "Иван"
    for name, message in (("cp9999", "no encoding called"), ("utf-8", "not utf-8 text")):
        with pytest.raises(ClinicError, match=message):
            decode(b"\xc8\xe2", name)
