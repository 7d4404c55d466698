import tracemalloc

import pytest

from contract_guard.core import yaml_tree
from contract_guard.core.errors import GuardError
from contract_guard.warehouse.csv_layout import as_utf8, layout_of

TEXT = 'id,name\r\n1,"Zoé\nMüller"\r\n'
BOM = "\ufeff"


def read_rows(folder, data, encoding):
    (folder / "given.csv").write_bytes(data)
    path = as_utf8(folder / "given.csv", encoding, folder)
    assert layout_of(path, ["id", "name"]).names == ["id", "name"]
    return path.read_bytes().decode("utf-8-sig")


@pytest.mark.parametrize(
    ("mark", "saved_as", "option"),
    [
        ("", "utf-8", None),
        (BOM, "utf-8", None),
        (BOM, "utf-8", "cp1252"),
        (BOM, "utf-16-le", None),
        (BOM, "utf-16-be", None),
        (BOM, "utf-16-le", "ucs-2"),
        ("", "utf-16-le", "utf-16-le"),
        ("", "utf-32-le", "utf-32-le"),
        (BOM, "utf-32-be", "utf-32"),
        ("", "cp1252", "cp1252"),
        ("", "cp850", "cp850"),
    ],
)
def test_the_mark_decides_and_else_the_option(tmp_path, mark, saved_as, option):
    assert read_rows(tmp_path, (mark + TEXT).encode(saved_as), option) == TEXT


@pytest.mark.parametrize(
    ("data", "option", "cause"),
    [
        (TEXT.encode("cp1252"), None, "not UTF-8"),
        ("id,name\n".encode("utf-16-le"), None, "not UTF-8"),
        (TEXT.encode("utf-16")[:-1], None, "not UTF-8"),
        (TEXT.encode(), "ascii", "not ascii"),
        (TEXT.encode(), "klingon", "no encoding 'klingon'"),
        (TEXT.encode(), "hex", "no encoding 'hex'"),
    ],
)
def test_an_encoding_is_never_guessed(tmp_path, data, option, cause):
    with pytest.raises(GuardError, match=cause):
        read_rows(tmp_path, data, option)


@pytest.mark.parametrize("mark", [b"", BOM.encode()])
@pytest.mark.parametrize("end", [b"", b"\nd: 4\n"])
def test_a_yaml_file_in_another_encoding_is_refused_at_its_line(tmp_path, mark, end):
    (tmp_path / "a.yml").write_bytes(mark + "a: 1\nb: 2\nc: é".encode("cp1252") + end)
    with pytest.raises(GuardError, match=r"a\.yml:3: The file is not UTF-8"):
        yaml_tree.read_text(tmp_path / "a.yml", "a.yml")


def test_a_large_file_is_converted_in_flat_memory(tmp_path):
    text = TEXT * 400_000
    (tmp_path / "given.csv").write_bytes(text.encode("utf-16"))
    tracemalloc.start()
    copy = as_utf8(tmp_path / "given.csv", None, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert copy.read_bytes() == text.encode()
