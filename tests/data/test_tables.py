import csv
import io
import json
import os
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.data import grid, workbooks
from audit.data.cells import as_text, from_text
from audit.data.tables import read_table
from audit.errors import InputError


def read(tmp_path, content, expected=("id", "label"), name="t.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, expected)


def workbook(tmp_path, edit=lambda book: None, expected=("id", "label"), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(tmp_path / "t.xlsx")
    return read_table(tmp_path / "t.xlsx", expected)


def parquet(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    return read_table(tmp_path / "t.parquet", [])


def cells(table):
    return {name: table.at(place).tolist() for place, name in enumerate(table.header)}


@pytest.mark.parametrize("expected", [("id", "label"), ("label",), ()])
@pytest.mark.parametrize(
    "text",
    [
        "id,label\n007,None\n7,NA\n",
        "\ufeffID;Label\r\n007;None\r\n7;NA",
        "id\tlabel\r007\tNone\r7\tNA\r",
        ' id , label \n 007 , "None"\n\n,\n7,NA,,\n',
        '"id" , "label" , "a, b" \n"007" ,\xa0None\u200b, "c, d" \n7,NA,\n',
        "\n,,,\n,,id,label\n,,007,None\n  \n,,7,NA\n",
        "id,label,\n007,None\n7,NA\n",
        ",id,label\n0,007,None\n1,7,NA\n",
        "sep=|\nid|label|note\n007|None|a, b, c, d\n7|NA\n",
        "id;label;weight, kg\n007;None;1,5\n7;NA;2,5\n",
        "Scans\nid,label\n007,None\n7,NA\n",
        "Label,,\n,,\nid,label,age\n007,None,1\n7,NA,2\n",
        "Scans, ward three\nid,label\n007,None\n7,NA\n",
        "Scans, 2024\n\nid,label\n007,None\n7,NA\n",
        "Scans, by label, 2024, ward 3\nid,label\n007,None\n7,NA\n",
        'Scans, by label, 2024, ward 3\n\n"id";"label";\n007;None;\n7;NA;\n',
        '"Big" study; a; b\nid,label\n007,None\n7,NA\n',
        "# Exported: 2024-01-31\n# By: ward, lab, office\nid,label,a,b\n007,None,1,2\n7,NA,3,4\n",
        "Patient,,Tumour,\nid,label,size,side\n007,None,1,L\n7,NA,2,R\n",
    ],
)
def test_every_way_of_saving_reads_alike(tmp_path, text, expected):
    table = read(tmp_path, text, expected)
    assert table.column("id").tolist() == ["007", "7"]
    assert table.column("label").tolist() == ["None", "NA"]


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("file,kind\na.png,label\nb.png,label\nc.png,x\n", ["file", "kind"], 3),
        ("file,who\na.png,p\nb.png,q\n\nc.png,r\nd.png,s\n", ["file", "who"], 4),
        ("n,a,b\n1,id,label\n2,id,label\n3,x,y\n", ["n", "a", "b"], 3),
        ("a,b,note\n1,2\n3,4\n", ["a", "b", "note"], 2),
        ("Spectra\nname,400,410\np,1,2\nq,3,4\n", ["name", "400", "410"], 2),
        ("id,label,size\n,,cm\n1,a,2\n", ["id", "label", "size"], 2),
        (",label\n0,a\n1,b\n", ["", "label"], 2),
        ("id\na b\nc;d\ne\n", ["id"], 3),
        ('id,"Tumour\nsize"\n1,2\n', ["id", "Tumour size"], 1),
    ],
)
def test_no_row_of_data_is_taken_for_the_header(tmp_path, text, header, rows):
    table = read(tmp_path, text)
    assert (table.header, len(table.lines)) == (header, rows)


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.lists(st.text('aé1,;\t" \n', max_size=5), min_size=2, max_size=2), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writes_comes_back_with_its_line(tmp_path_factory, rows, separator, quoting):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(["id", "label"])
    lines = []
    for row in (rows := [*rows, ["x", "y"]]):
        lines.append(buffer.getvalue().count("\n") + 1)
        writer.writerow(row)
    wanted = {line: [cell.strip() for cell in row] for line, row in zip(lines, rows, strict=True)}
    table = read(tmp_path_factory.mktemp("t"), buffer.getvalue())
    found = {line: list(row) for line, *row in zip(table.lines, *cells(table).values(), strict=True)}
    assert found == {line: row for line, row in wanted.items() if any(row)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n1,a\n2,b,c\n", r"t.csv:3: 3 cells"),
        ("id,label,\n1,a\n2,b,c\n3,d\n", r"t.csv:3: 3 cells under a header of 2"),
        ("id,label,note\n1,a,\n2,b,c,\n3,d,\n", r"t.csv:3: 4 cells"),
        ("label\n0,5\n0,25\n", r"t.csv:2: 2 cells"),
        ("id,label,age\n" + "1,a,2\n" * 9 + "2,b", r"t.csv:11: 2 cells under a header of 3"),
        ('id,label\n1,"a\n2,b\n', r"t.csv:2: .*quotation"),
        ('id,label\n1,"a\n' + "2,b\n" * 50_000, r"t.csv:2: .*quotation"),
        ('id,label\n1,"a\n2,"b"\n', r"t.csv:2: .*quotation"),
        ('id,label,age\n1,a,5\n2,",6\n3,",7\n', r"t.csv:3: .*joins the rows up to line 4"),
        ('title\nid,label\n"1\n1",a\n\n2,\n', r"t.csv:6: 'label' is empty"),
        ("id,label\n1,a\n2,#N/A\n", r"t.csv:3: '#N/A' in 'label'"),
        ("id,label\n1,a\nid,label\n2,b\n", r"t.csv:3: the header again"),
        ("id,label,n\n1,a,1\n2,b,1\nTotal,,2\n", r"t.csv:4: 'Total' .*totals"),
        ("id,label,Label\n1,a,b\n", "2 columns are named"),
        ("id,lable\n1,a\n", "Did you mean 'lable'"),
        ("id,label\n", "no data"),
        ("", "no data"),
        ("id,label\n1,bénin\n".encode("cp1252"), "UTF-8"),
        ("id,label\n1,a\n".encode("utf-16-le"), "UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_ambiguous_table_names_its_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).filled("label")


def test_names_that_differ_only_in_a_dash_stay_apart(tmp_path):
    table = read(tmp_path, "Patient ID,CD4,CD4-\n1,2,3\n")
    assert [table.column(name).iloc[0] for name in ("patient_id", "cd4", "cd4-")] == ["1", "2", "3"]


def test_all_formats_give_the_same_cells(tmp_path):
    stored = {
        "id": ["007", " 7 ", "NA"],
        "count": [1.0, None, 12345678901234.0],
        "size": [0.1, -2.5, 1234.5678],
        "seen": [datetime(2024, 1, 31), datetime(2024, 2, 1, 9, 30), None],
        "born": [date(1970, 5, 6), None, None],
        "smoker": [True, False, None],
    }
    text = (
        "id,count,size,seen,born,smoker\n007,1,0.1,2024-01-31,1970-05-06,True\n"
        "7,,-2.5,2024-02-01 09:30:00,,False\nNA,12345678901234,1234.5678,,,\n"
    )
    wanted = cells(read(tmp_path, text))
    assert cells(read(tmp_path, text.replace(",", "\t"), name="t.TXT")) == wanted
    assert cells(parquet(tmp_path, **stored)) == wanted
    assert cells(workbook(tmp_path, data=[list(stored), *zip(*stored.values(), strict=True)])) == wanted


def test_parquet_types_read_as_a_person_would_write_them(tmp_path):
    table = parquet(
        tmp_path,
        single=pa.array([0.1, float("nan"), -0.0], pa.float32()),
        long=[2**62 + 1, None, 1],
        money=[Decimal("1.50"), None, Decimal("100.00")],
        side=pa.array(["L", None, "R"]).dictionary_encode(),
        nothing=[None, None, None],
    )
    assert table.lines.tolist() == [1, 3]
    assert list(cells(table).values()) == [
        ["0.1", "0"],
        [str(2**62 + 1), "1"],
        ["1.5", "100"],
        ["L", "R"],
        ["", ""],
    ]
    with pytest.raises(InputError, match="'scores' holds lists"):
        parquet(tmp_path, scores=[[0.5, 0.5]])


def test_a_pandas_index_in_parquet_is_a_column(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"a": [5, 6]}, pd.RangeIndex(1, 3, name="id")).to_parquet(path)
    assert cells(read_table(path, [])) == {"id": ["1", "2"], "a": ["5", "6"]}
    pd.DataFrame({"a": [5, 6, 7]}, [3, 1, 2]).to_parquet(path)
    assert read_table(path, []).header == ["a", ""]


@pytest.mark.parametrize("expected", [("id", "label"), ()])
def test_a_sheet_is_read_as_it_looks(tmp_path, expected):
    rows = [[], [None, "Scans, 2024"], [], [None, "id", None, "label"], [None, 7, None, "a"]]
    rows += [[None, None, None, "#DIV/0!"], [], [None, "007", None, "b"]]
    table = workbook(tmp_path, lambda book: book["data"].merge_cells("B5:B6"), expected, data=rows)
    assert cells(table) == {"id": ["7", "7", "007"], "label": ["a", "#DIV/0!", "b"]}
    assert table.lines.tolist() == [5, 6, 8]


def test_the_one_sheet_that_holds_the_table_is_found(tmp_path):
    data = [["id", "label", "age"], [1, "a", 50]]
    notes = [["Read me"], ["Exported in May"]]
    codebook = [["column", "meaning"], ["id", "the patient"], ["label", "the finding"], ["age", "years"]]
    assert workbook(tmp_path, notes=notes, codebook=codebook, data=data, empty=[]).header == data[0]
    assert workbook(tmp_path, expected=(), notes=notes, data=data).header == data[0]
    with pytest.raises(InputError, match="sheets 'train' and 'test'"):
        workbook(tmp_path, train=data, test=[row[1:] for row in data])
    hide = lambda book: setattr(book["old"], "sheet_state", "hidden")  # noqa: E731
    assert len(workbook(tmp_path, hide, data=data, old=[*data, [2, "b", 60]]).lines) == 1


def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path):
    with pytest.raises(InputError, match=r"t.xlsx:2: the formula in B2"):
        workbook(tmp_path, data=[["id", "label"], [1, "=A2+1"]])


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.xlsx", "not a readable xlsx"), ("t.parquet", "not a readable Parquet"), ("t.xls", "as xlsx")],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "id,label\n1,a\n", name=name)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / "absent" / name, [])


def test_a_stray_cell_far_from_the_table_is_refused_before_memory_runs_out(tmp_path):
    with pytest.raises(InputError, match="stray cell"):
        workbook(tmp_path, lambda book: book["data"].cell(1_000_000, 16_000, "x"), data=[["id"], [1]])


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_limits_hold_for_every_format(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(grid, limit, 3)
    with pytest.raises(InputError, match="limit of 3"):
        read(tmp_path, "id,label\n1,a\n2,b\n")
    with pytest.raises(InputError, match="limit of 3"):
        parquet(tmp_path, id=[1, 2], label=["a", "b"])
    with pytest.raises(InputError, match="limit of 3"):
        workbook(tmp_path, data=[["id", "label"], [1, "a"]])


def test_a_workbook_may_not_unpack_beyond_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to"):
        workbook(tmp_path, data=[["id", "label"], [1, "a"]])


@pytest.mark.parametrize("cell", ["=1+1", "'=1", "''-", "@a", "+", "'tis", "a=b", ""])
def test_cells_round_trip_and_are_never_formulas(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).startswith(("=", "+", "-", "@"))


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "t.csv")
    with pytest.raises(InputError, match="a pipe"):
        read_table(tmp_path / "t.csv", [])


def test_a_formula_without_a_result_is_found_under_prefixed_tags(tmp_path):
    workbook(tmp_path, data=[["id", "label"], [1, "a"], [2, "b"]])
    with zipfile.ZipFile(tmp_path / "t.xlsx") as old, zipfile.ZipFile(tmp_path / "x.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name)
            if "worksheets/" in name:
                xml = re.sub(rb'<c r="B3".*?</c>', b'<c r="B3"><f>A3+1</f></c>', xml)
                xml = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")
            new.writestr(name, xml)
    with pytest.raises(InputError, match="the formula in B3"):
        read_table(tmp_path / "x.xlsx", [])


def test_a_duration_beyond_any_calendar_is_refused(tmp_path):
    def as_duration(book):
        book["data"]["B2"].number_format = "[h]:mm:ss"

    with pytest.raises(InputError, match="not a readable xlsx"):
        workbook(tmp_path, as_duration, data=[["id", "label"], [1, 1e15]])


def test_a_parquet_index_of_another_length_is_never_built(tmp_path):
    note = json.dumps({"index_columns": [{"name": "id", "start": 0, "stop": 10**15, "step": 1}]})
    pq.write_table(pa.table({"a": [5]}).replace_schema_metadata({"pandas": note}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", []).header == ["a"]


def test_a_parquet_column_of_bytes_is_named(tmp_path):
    with pytest.raises(InputError, match="'image' holds bytes"):
        parquet(tmp_path, image=[b"\x89PNG"])
