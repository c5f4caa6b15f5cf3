import gzip

import numpy as np
import openpyxl
import pytest

import rjax
from rjax.io.patch_tables import patch_table

# Each table's cell at {} is typed first as the second entry, and must end up as the third.
TABLES = {
    "quoted": ('name,a,b\r\n"x, ""y""\r\nz",01.50, 2\r\n\r\nw, {} ,+3\r\nv,1.0,4', "9", "1234.57"),
    "gap": ("name,a,b\nx,1.5,2\nw,{},3\nv,1.0,4\n", "NA", "1234.6"),
    "first": ("a,b\n1.5,2\n{},3\n1.0,4\n", "", "1234.6"),
    "short": ("name,a,b\nx,1.5,2\nw{}\nv,1.0,4\n", "", ",1234.6"),
    "german": ("name;a;b\nä;1,25;2\nw;{};3\nv;1,0;4\n", "7,5", "1234,57"),
    "all quoted": ('"name","a","b"\n"x","1","2"\n"w",{},"3"\n"v","1","4"\n', '"8"', '"1235"'),
    "currency": ("name,a,b\nx,$1.50,2\nw,{},3\nv,$1.00,4\n", "$9.00", "$1234.57"),
    "per cent": ("name\ta\tb\nx\t1.5 %\t2\nw\t{}\t3\nv\t1 %\t4\n", "", "1234.6 %"),
    "spaced": ("# a b\n  1.50e+00   2.5\n  {}   3.5 \n  1.25e+00   4.5\n", "9.00e+00", "1.23e+03"),
}


def patched(source, out):
    table = rjax.load_data(source, labels=False)
    mask = np.zeros(table.data.shape, bool)
    mask[1, 0] = True
    patch_table(source, out, table.source, np.where(mask, 1234.5678, table.data), mask)
    return out


@pytest.mark.parametrize("name", TABLES)
def test_only_the_masked_cell_is_typed_again(name, tmp_path):
    text, old, new = TABLES[name]
    (source := tmp_path / "in.csv").write_bytes(text.format(old).encode())
    assert patched(source, tmp_path / "out.csv").read_bytes().decode() == text.format(new)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_and_the_compression_stay(encoding, tmp_path):
    text, old, new = TABLES["german"]
    (source := tmp_path / "in.csv.gz").write_bytes(gzip.compress(text.format(old).encode(encoding)))
    content = gzip.decompress(patched(source, tmp_path / "out.csv.gz").read_bytes())
    assert content == text.format(new).encode(encoding)


def test_a_workbook_keeps_its_other_cells_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("notes")["A1"] = "kept"
    rows = [["name", "a", "b"], ["x", 1.5, 2], ["w", 9, 3], ["v", 1, 4]]
    for i, j in np.ndindex(4, 3):
        book.active.cell(i + 3, j + 2, rows[i][j]).number_format = "0.00"
    book.save(tmp_path / "in.xlsx")
    copy = openpyxl.load_workbook(patched(tmp_path / "in.xlsx", tmp_path / "out.xlsx"))
    rows[2][1] = 1234.5678
    assert [[cell.value for cell in row] for row in copy.active["B3:D6"]] == rows
    assert (copy.active["C5"].number_format, copy["notes"]["A1"].value) == ("0.00", "kept")
