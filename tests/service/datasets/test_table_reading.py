"""Files as people save them give the cells that were meant, or a message that names the cause."""

import io
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate_service.datasets import table
from keepgate_service.datasets.inputs import Inputs
from keepgate_service.datasets.recipe import DatasetError, Recipe
from keepgate_service.datasets.table import delimited, findings, formats, quotes
from tests.service.datasets.corpus import saved


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture(params=["whole", "in batches"])
def read(request, tmp_path, monkeypatch):
    """Gives the columns of some files, or of one file's content, without splitting them."""
    if request.param == "in batches":
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
        monkeypatch.setattr(delimited, "COLUMN_BLOCK_BYTES", 1)
        monkeypatch.setattr(formats, "COLUMN_BYTES", 1)
        monkeypatch.setattr(quotes, "BLOCK_CHARACTERS", 1)

    def columns(files, **options):
        inputs = Inputs(saved(tmp_path, files if isinstance(files, dict) else {"a": files}))
        source = table.read(inputs, Recipe(label="y", **options), tmp_path, lambda *_: None)
        return {name: source.pool.column(name).to_pylist() for name in source.pool.schema.names}

    return columns


DAYS = [datetime.fromisoformat(day) for day in ("2024-01-01", "2024-01-02")]
WHOLE_ROWS, COMMA = "2;a\n" * 30, {"decimal": ","}
HUGE = [str(2**63 + 1), str(2**63 + 2)]
CLASSIFY = {"task": "classify"}
READ = {
    "plain TSV": (
        'x\ty\n"Best, they said\ta\nfine\tb\na 12" record\tb\n"Jaws" is good\ta\n',
        {"x": ['"Best, they said', "fine", 'a 12" record', '"Jaws" is good']},
    ),
    "plain TSV with spaces": ('y\t x\na\t "Best\nb\t fine\n', {"x": ['"Best', "fine"]}),
    "quoted TSV": ('x\ty\n"a\tb"\ta\n"two\n""lines"""\tb\n', {"x": ["a\tb", 'two\n"lines"']}),
    "harmless quotes": ('x,y\r5\'10",a\r"b, c" ,"b"', {"x": ["5'10\"", "b, c"]}),
    "label's name in a cell": ("x\ty\nb\ta\nx, y, and z\ta\nc\tb\n", {"x": ["b", "x, y, and z", "c"]}),
    "label's name in a title": ("On x, y, and z\nx;y\n1;a\n2;b\n", {"x": [1, 2]}),
    "joined with byte order marks": ("\ufeffx,y\n1,a\n\ufeffx,y\n2,b\n", {"x": [1, 2]}),
    "joined and quoted": ('\ufeff"y","x (m)"\n"a",1\n\ufeff"y","X  (m) "\n"b",2\n', {"x (m)": [1, 2]}),
    "rows like the header": ("n,x,y\n1,x,y\n2,z,y\n3,x,a\n", {"n": [1, 2, 3], "x": ["x", "z", "x"]}),
    "comma in a note": (
        'x,note,y\n"1,200",NA,a\n"2,500",NA,b\n5,"rooms 3,4",b\n',
        {"x": [1200, 2500, 5], "note": ["NA", "NA", "rooms 3,4"]},
    ),
    "index of dates": (",x,y\n2024-01-01,1,a\n2024-01-02,2,b\n", {"index": DAYS, "x": [1, 2]}),
    "index in Parquet": (parquet(y=[0, 1], __index_level_0__=DAYS), {"index": DAYS}),
    "index of names": (",index,y\nFiat,1,a\nAudi,2,b\n", {"column_1": ["Fiat", "Audi"], "index": [1, 2]}),
    "row numbers": ("\ufeff,x,y\n7,1,a\n\ufeff,x,y\n3,2,b\nSource: us,,\n", {"x": [1, 2]}),
    "late comma": (f"x;y\n{WHOLE_ROWS}1,5;b\n1,250;b\n", {"x": [2] * 30 + [1.5, 1.25]}),
    "comma below units": ("x;y\nkg;\n1,5;a\n1.250;b\n", {"x": [1.5, 1250]}),
    "marked thousands": ("x;y\n1,250;a\n1,250.5;b\n", {"x": [1250, 1250.5]}),
    "list beside a point": ('x,z,y\n"1,2",0.5,a\n3,1.125,b\n', {"x": ["1,2", "3"], "z": [0.5, 1.125]}),
    "JSON's own numbers": ('[{"x": 200.125, "y": 0}, {"x": "1,5", "y": 1}]', {"x": [200.125, 1.5]}, COMMA),
    "Parquet's decimals": (parquet(x=[Decimal("200.125"), None], y=[0, 1]), {"x": [200.125, None]}, COMMA),
    "huge in JSON Lines": (f'{{"x": {HUGE[0]}, "y": 0}}\n{{"x": {HUGE[1]}, "y": 1}}', {"x": HUGE}),
    "large float": ("x,y\n-999999999999998592,0\n0.5,1\n", {"x": [-999999999999998592.0, 0.5]}),
    "huge and negative": (f"x,y\n-{HUGE[0]},0\n-{HUGE[1]},1\n", {"x": [f"-{each}" for each in HUGE]}),
    "partitions": (
        {
            "d/site=A%2FB/dose=0.125/y=0/part-0.parquet": parquet(x=[1]),
            "d/site=__HIVE_DEFAULT_PARTITION__/dose=2/y=1/part-0.parquet": parquet(x=[2], dose=[2]),
        },
        {"x": [1, 2], "site": ["A/B", None], "dose": [0.125, 2]},
        COMMA,
    ),
    "Parquet's rarer types": (
        parquet(
            u=pa.array([UUID(int=1).bytes, None], pa.uuid()),
            j=pa.array(["{}", "[1]"], pa.json_()),
            months=pa.array([600, 601]).cast(pa.opaque(pa.int64(), "period", "pandas")),
            ids=pa.array([[1, 2], []], pa.list_(pa.uint64())),
            sums=[[Decimal("1.5")], None],
            y=[0, 1],
        ),
        {
            "u": [str(UUID(int=1)), None],
            "j": ["{}", "[1]"],
            "months": [600, 601],
            "ids": [[1, 2], []],
            "sums": [[1.5], None],
        },
    ),
    "classes that are one number": (
        {"a": "x,y\n1,1.1\n2,1.2\n", "b": "x,y\n3,1.10\n"},
        {"x": [1, 2, 3], "y": ["1.1", "1.2", "1.10"]},
        CLASSIFY,
    ),
    "classes that are numbers": ("x,y\n1,1\n2,1.0\n3,1.50\n", {"x": [1, 2, 3], "y": [1, 1, 1.5]}, CLASSIFY),
}
REFUSED = {
    "stray quote": ('x,y\nfine,a\n"Best,a\nfine,b\na 12" record,b\n', "line 3 has a quote"),
    "TSV that reads both ways": ('x\ty\r\n"Best\ta\r\nof 12"\tb\r\n', "line 2 may begin a cell"),
    "quote that ends early": ('x, y\nfine, a\nfine, "b" or so\n', "line 3 has a quote"),
    "quoted TSV cut short": ('"x"\t"y"\n"1"\t"a"\n"2"\t"b', "line 3 has a quote"),
    "totals among row numbers": (",x,y\n" + "0,1,2\n" * 30 + "Total,30,60\n", "totals"),
    "both marks": ("v;x;z;y\n2.1;2,473;29,5;a\n", "both 2.1 and 29,5; .* --decimal"),
    "both marks in TSV": ("v\tx\tz\ty\n2.1\t2,473\t29,5\ta\n", "2,473 could be"),
    "point among semicolons": ("v;x;y\n2.1;2,473;a\n", "2,473 could be"),
    "comma among commas": ('v,x,y\n"1,2",2.473,a\n', "2.473 could be"),
    "late doubt": (f"x;y\n{WHOLE_ROWS}1,250;b\n", "1,250 could be"),
    "doubt below units": ("x;y\nkg;\n1,250;a\n2;b\n", "1,250 could be"),
    "huge and nested": (f'{{"x": {{"ids": [{2**64}]}}, "y": 0}}', "values of x"),
    "two ways to write a truth": (
        {"a": "x,y\n1,True\n2,False\n", "b": parquet(x=[3, 4], y=[0, 1])},
        "has 0, 1, False, True; write it",
    ),
}


@pytest.mark.parametrize("case", READ)
def test_cells_are_read_as_they_were_meant(read, case):
    files, expected, *options = READ[case]
    found = read(files, **dict(*options))
    assert found.keys() == {"y", *expected}
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_in_doubt_is_refused_with_its_cause(read, case):
    files, cause = REFUSED[case]
    with pytest.raises(DatasetError, match=cause):
        read(files)


def test_text_that_is_all_numbers_with_the_other_mark_is_warned_of():
    assert "`29,5`; check --decimal" in findings._misread(pa.chunked_array([["29,5", "3"]]))
    assert "`007`, which is taken for a code" in findings._misread(pa.chunked_array([["0.5", "007"]]))
    assert findings._misread(pa.chunked_array([["007", "1.2.3"]])) is None


def test_classes_that_are_one_number_are_warned_of():
    manifest = SimpleNamespace(classes=["1", "1.1", "1.10", "10"])
    assert findings.similar_classes(manifest) == ["the classes 1.1, 1.10 may be one"]
