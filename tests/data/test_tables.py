import pytest

from audit.data.cells import as_text, from_text
from audit.data.tables import read_table
from audit.errors import InputError


def read(tmp_path, content):
    path = tmp_path / "t.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ["id", "label"])


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n007,None\n7,NA\n",
        "\ufeffID;Label\r\n007;None\r\n7;NA",
        "id\tlabel\r007\tNone\r7\tNA\r",
        ' id , label \n 007 , "None"\n\n,\n7,NA,,\n',
        'Scans, by label, 2024, ward 3\n\n"id";"label";\n007;None;\n7;NA;\n',
        "sep=|\nid|label|note\n007|None|a, b, c, d\n7|NA\n",
    ],
)
def test_every_way_of_saving_reads_alike(tmp_path, text):
    table = read(tmp_path, text)
    assert table.column("id").tolist() == ["007", "7"]
    assert table.column("label").tolist() == ["None", "NA"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n1,a\n2,b,c\n", r"t.csv:3: 3 cells"),
        ('id,label\n1,"a\n2,b\n', r"t.csv:2: .*quotation"),
        ('title\nid,label\n"1\n1",a\n\n2,\n', r"t.csv:6: 'label' is empty"),
        ("id,label,Label\n1,a,b\n", "2 columns are named"),
        ("id,lable\n1,a\n", "Did you mean 'lable'"),
        ("id,label\n", "no data"),
        ("", "no data"),
        ("id,label\n1,bénin\n".encode("cp1252"), "UTF-8"),
        ("id,label\n1,a\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_names_its_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).filled("label")


@pytest.mark.parametrize("cell", ["=1+1", "'=1", "''-", "@a", "+", "'tis", "a=b", ""])
def test_cells_round_trip_and_are_never_formulas(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).startswith(("=", "+", "-", "@"))
