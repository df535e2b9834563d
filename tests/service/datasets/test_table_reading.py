"""Files as people save them give the cells that were meant, or a message that names the cause."""

import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate_service.datasets import table
from keepgate_service.datasets.inputs import Inputs
from keepgate_service.datasets.recipe import DatasetError, Recipe
from keepgate_service.datasets.table import delimited, formats, quotes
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
READ = {
    "plain TSV": (
        'x\ty\n"Best, they said\ta\nfine\tb\na 12" record\tb\n"Jaws" is good\ta\n',
        {"x": ['"Best, they said', "fine", 'a 12" record', '"Jaws" is good']},
    ),
    "plain TSV whose quotes pair up": ('x\ty\n"Best\ta\nof 12"\tb\n', {"x": ['"Best', 'of 12"']}),
    "plain TSV with spaces": ('y\t x\na\t "Best\nb\t fine\n', {"x": ['"Best', "fine"]}),
    "quoted TSV": ('x\ty\n"a\tb"\ta\n"two\n""lines"""\tb\n', {"x": ["a\tb", 'two\n"lines"']}),
    "harmless quotes": ('x,y\r5\'10",a\r"b, c" ,"b"', {"x": ["5'10\"", "b, c"]}),
    "label's name in a cell": ("x\ty\nb\ta\nx, y, and z\ta\nc\tb\n", {"x": ["b", "x, y, and z", "c"]}),
    "label's name in a title": ("On x, y, and z\nx;y\n1;a\n2;b\n", {"x": [1, 2]}),
    "joined with byte order marks": ("\ufeffx,y\n1,a\n\ufeffx,y\n2,b\n", {"x": [1, 2]}),
    "joined and quoted": ('\ufeff"y","x (m)"\n"a",1\n\ufeff"y","X  (m) "\n"b",2\n', {"x (m)": [1, 2]}),
    "index of dates": (",x,y\n2024-01-01,1,a\n2024-01-02,2,b\n", {"index": DAYS, "x": [1, 2]}),
    "index in Parquet": (parquet(y=[0, 1], __index_level_0__=DAYS), {"index": DAYS}),
    "index of names": (",index,y\nFiat,1,a\nAudi,2,b\n", {"column_1": ["Fiat", "Audi"], "index": [1, 2]}),
    "row numbers": ("\ufeff,x,y\n7,1,a\n\ufeff,x,y\n3,2,b\nSource: us,,\n", {"x": [1, 2]}),
}
REFUSED = {
    "stray quote": ('x,y\nfine,a\n"Best,a\nfine,b\na 12" record,b\n', "line 3 has a quote"),
    "quote that ends early": ('x, y\nfine, a\nfine, "b" or so\n', "line 3 has a quote"),
    "quoted TSV cut short": ('"x"\t"y"\n"1"\t"a"\n"2"\t"b', "line 3 has a quote"),
    "totals among row numbers": (",x,y\n" + "0,1,2\n" * 30 + "Total,30,60\n", "totals"),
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
