import gzip

import pytest

import fastmf

ITEMS = ["plain"] * 2000 + ["Café €", "Straße"]
TEXT = "user\titem\r\n" + "".join(f"{row}\t{item}\r\n" for row, item in enumerate(ITEMS))


def items_of(data):
    return data.to_arrow()["item"].to_pylist()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "named"),
    [
        (TEXT.encode("cp1252"), "cp1252"),
        (TEXT.encode("utf-16"), "utf-16"),
        (b"\xfe\xff" + TEXT.encode("utf-16-be"), "utf-16"),
        (TEXT.encode("utf-8-sig"), None),
    ],
    ids=["cp1252", "utf-16", "utf-16-be", "utf-8"],
)
def test_the_encodings_of_spreadsheets_are_read_and_named(content, named, pack, write, small_pieces):
    data = fastmf.read(write(pack(content)))
    assert items_of(data) == ITEMS
    assert data.notes == ((f"the text was read as {named}",) if named else ())


def test_valid_utf8_is_utf8_however_odd(write):
    assert items_of(fastmf.read(write("user,item\n1,Ã©\n"))) == ["Ã©"]


def test_a_byte_that_is_not_utf8_after_one_that_is_names_its_line(write):
    with pytest.raises(ValueError, match=r"line 3: the encoding is not UTF-8.*encoding="):
        fastmf.read(write("user,item\n1,é\n".encode() + b"2,\xe9\n"))


def test_another_encoding_is_given_and_remembered_for_files_that_are_not_unicode(write):
    text = "user,item\n1,Привет\n"
    data = fastmf.read(write(text.encode("cp1251")), encoding="cp1251")
    assert items_of(data) == ["Привет"]
    for encoding in ("cp1251", "utf-8"):
        assert items_of(fastmf.read(write(text.encode(encoding)), like=data)) == ["Привет"]
    with pytest.raises(ValueError, match="encoding must be a name"):
        fastmf.read(write(text), encoding="russian")
