import gzip
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.errors import UserError
from controller.files import Limits
from controller.tables import read_table


def table_of(tmp_path, text, required=(), **options):
    path = tmp_path / "t.csv"
    path.write_bytes(text.encode())
    return read_table(path, required, **options)


SAVED_AS = {
    "clean": "name,cpu_s\na,1234.5\nb,2\n",
    "windows": "\ufeffname,cpu_s\r\na,1234.5\r\nb,2\r\n\r\n",
    "old mac": "name,cpu_s\ra,1234.5\rb,2",
    "german": "Name;CPU s\na;1.234,5\nb;2\n;\n",
    "french": "name;cpu_s\na;1\u00a0234,5\nb;2\n",
    "tabs": "name\tcpu_s\na\t1234.5\nb\t2\n",
    "semicolon and tab": "name;\tcpu_s\na;\t1234.5\nb;\t2\n",
    "quoted thousands": '"name", "cpu_s"\n"a", "1,234.5"\n"b", "2"\n',
    "titles": "Jobs, all of them\nExported,2027-01-01\n\nname,cpu_s\na,1234.5\n \nb,2\n",
    "separator line": "sep=;\nname;cpu_s\na;1234,5\nb;2\n",
    "empty last column": "name,cpu_s,\na,1234.5,\nb,2,\n",
    "total and note": "name,cpu_s\na,1234.5\nb,2\nTotal,1236.5\n\nSource: the lab\n",
    "units": "name,cpu_s\n-,s\na,1234.5\nb,2\n",
    "total on the right": "cpu_s,name\n1234.5,a\n2,b\n1236.5,Total\n",
    "code fence": "```csv\nname,cpu_s\na,1234.5\nb,2\n```\n",
}


@pytest.mark.parametrize("required", [(), ("name", "cpu_s")])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form, required):
    table = table_of(tmp_path, SAVED_AS[form], required)
    assert table.texts("name") == ["a", "b"]
    assert table.numbers("cpu_s").tolist() == [1234.5, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,c\n1,2\n", "has no column 'b', only 'a', 'c'"),
        ("a,b,b\n1,2,3\n", "has 2 columns named 'b'"),
        ("title\n\na,b\n1,2\n3,many\n", "line 5, column 'b': 'many' is not a number"),
        ("a,b\n1,inf\n", "line 2, column 'b': 'inf' is not a number"),
        ("a,b\n1,NaN\n", "line 2, column 'b': 'NaN' is no value"),
        ("a,b\n1,2\nc\n", "line 3, column 'b': '' is no value"),
        ("a,b\n1,2,5\n", "line 2: has 3 cells under 2 column names"),
        ("a;b\n1;1.234\n", "line 2, column 'b': the mark in '1.234' could be for decimals or"),
        ("a;b\n1;2,5\n2;2.5\n", "line 3, column 'b': '2.5' is not a number with a decimal comma"),
        ("a\0,\0b\0", "is not UTF-8"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        table_of(tmp_path, text, ("a", "b")).numbers("b")


def test_another_column_settles_what_a_point_means(tmp_path):
    assert table_of(tmp_path, "a;b\n0,5;1.234\n").numbers("b").tolist() == [1234]
    assert table_of(tmp_path, "a;b\n0.5;1.234\n").numbers("b").tolist() == [1.234]


def test_missing_values_read_as_asked(tmp_path):
    table = table_of(tmp_path, "a,b\n1,\n2,n/a\n3,4\n")
    assert table.numbers("b", missing=0).tolist() == [0, 0, 4]
    assert math.isnan(table.numbers("b", missing=math.nan)[0])


def test_the_size_limit_counts_what_gzip_unpacks(tmp_path):
    path = tmp_path / "t.csv.GZ"
    path.write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 300_000))
    with pytest.raises(UserError, match="limit of 1 MiB"):
        read_table(path, limits=Limits(2**20))
    path.write_bytes(gzip.compress(b"a,b\n1,2\n"))
    assert read_table(path).numbers("b").tolist() == [2]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(text=st.text(alphabet='ab,;\t"\n\r 01.-e€[]', max_size=60))
def test_any_text_gives_finite_numbers_or_a_user_error(tmp_path_factory, text):
    try:
        table = table_of(tmp_path_factory.getbasetemp(), text)
        columns = [table.numbers(name) for name in table.columns]
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert all(len(values) == len(table) for values in columns)
        assert all(math.isfinite(value) for values in columns for value in values)
