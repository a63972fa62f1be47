"""DuckDB, Polars and pandas follow the recipes of docs/analysis.md. `cargo xtask analysis` runs this."""

import datetime
import json
import os
import re
import subprocess
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/analysis.md").read_text(encoding="utf-8")
QUAKES = (ROOT / "examples/earthquakes.jsonl").read_text(encoding="utf-8")

# Each becomes a file of the table.
DRIFT = [
    '{"n":1,"id":9007199254740993,"user":{"name":"Zoë 🦆"},"ok":true,"late":null}\n{}\n',
    '{"n":2.5,"id":2,"user":{"name":"=1\\n","age":30},"tags":["a",{"b":1}],"late":7}\n',
    '{"n":"n/a","id":0.5,"ID":3,"date":"today","_time":1,"user":"nobody","ok":1,"tags":"a"}\n',
    '{"n":3,"id":18446744073709551615,"late":0.1,"exact":0.12345678901234567890123,"*":1,"a b":""}\n',
    QUAKES.replace('"id":', '"quake":'),
]


def recipes(heading, language):
    """The code blocks under a heading of the page, up to the next of its level."""
    section = re.search(rf"^#+ {heading}$(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL)[1]
    return re.findall(rf"^```{language}\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)


def shell(script, stdin=""):
    command = ["sh", "-ec", 'bucketlog() { "$BUCKETLOG_BINARY" "$@"; }\n' + script]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def connect():
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def parse(text):
    return json.loads(text, parse_float=Decimal)


def flat(value, arrays, name=None):
    """The values that are not null, by their flattened names."""
    if arrays and isinstance(value, list) and value:
        value = dict(enumerate(value))
    if not isinstance(value, dict) or (not value and name):
        return {} if value is None else {name: value}
    named = ((key if name is None else f"{name}.{key}", child) for key, child in value.items())
    return {key: leaf for path, child in named for key, leaf in flat(child, arrays, path).items()}


def comparable(value):
    """Tells true from 1, and takes a double for the shortest decimal that means it."""
    return isinstance(value, bool), Decimal(repr(value)) if isinstance(value, float) else value


class Recipes(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, ROOT)
        os.chdir(folder.name)
        Path("examples").symlink_to(ROOT / "examples")

    def read_with_each_tool(self, heading):
        """Each tool's rows, by offset and without their nulls."""
        (sql,), (with_polars, with_pandas) = recipes(heading, "sql"), recipes(heading, "python")
        polars, pandas = {}, {}
        exec(with_polars, polars)  # noqa: S102 - the page's code is what is tested
        exec(with_pandas, pandas)  # noqa: S102
        tools = {
            "DuckDB": pa.table(connect().execute(sql).sql("FROM events")).to_pylist(),
            "Polars": polars["events"].to_dicts(),
            "pandas": pandas["events"].to_dict("records"),
        }
        for tool, rows in tools.items():
            rows.sort(key=lambda row: row["_offset"])
            yield tool, [{name: cell for name, cell in row.items() if cell is not None} for row in rows]

    def assert_same(self, rows, arrays, text_columns=()):
        envelopes = [parse(line) for line in shell("bucketlog read events --envelope").splitlines()]
        self.assertEqual(len(rows), len(envelopes))
        for row, envelope in zip(rows, envelopes):
            self.assertEqual(row.pop("_offset"), envelope["offset"])
            self.assertEqual(row.pop("_time"), datetime.datetime.fromisoformat(envelope["time"]))
            expected, rest = flat(envelope["record"], arrays), parse(row.pop("_rest", "{}"))
            self.assertEqual(sorted([*row, *rest]), sorted(expected))
            for name, value in expected.items():
                is_json = isinstance(value, (list, dict)) or (name in text_columns and not isinstance(value, str))
                found = rest[name] if name in rest else parse(row[name]) if is_json else row[name]
                self.assertEqual(comparable(found), comparable(value), name)

    def test_the_first_example_finds_the_networks_with_the_most_quakes(self):
        heading = "Analysis with DuckDB, Polars and pandas"
        shell(*recipes(heading, "sh"))
        found = connect().execute(*recipes(heading, "sql")).fetchall()
        self.assertEqual(found, [("ak", 27, 4.4), ("ci", 21, 2.0), ("nc", 18, 2.31)])

    def test_a_table_whose_fields_drift_gives_the_values_that_were_pushed(self):
        for lines in DRIFT:
            shell("bucketlog push events; bucketlog table events --to tables", lines)
        # The command's clock cannot be set, so this stands in for one that has stepped back.
        stepped_back = datetime.date(2001, 2, 3)
        last = max(Path("tables/events").glob("*/*"), key=lambda file: file.name)
        os.renames(last, f"tables/events/date={stepped_back}/{last.name}")

        for tool, rows in self.read_with_each_tool("Reading a table"):
            with self.subTest(tool):
                dates = [row["_time"].astimezone(datetime.UTC).date() for row in rows[:5]]
                self.assertEqual([row.pop("date") for row in rows], dates + [stepped_back] * 100)
                self.assertEqual([row["_offset"] for row in rows if "_rest" in row], [3, 4])
                self.assertEqual([type(rows[0][name]) for name in ("n", "id", "ok")], [float, int, bool])
                self.assert_same(rows, arrays=False)

        database = connect().execute(*recipes("Reading a table", "sql"))
        self.assertEqual(database.sql("SELECT _rest->>'n' FROM events WHERE _offset = 3").fetchall(), [("n/a",)])

    def test_an_export_gives_the_values_that_were_pushed(self):
        mixed = '{"n":3,"id":0.5,"ok":"yes","exact":0.12345678901234567890123,"long":-9007199254740993}\n'
        shell("bucketlog push events", DRIFT[0] + DRIFT[1] + mixed + DRIFT[-1])
        shell(*recipes("Reading an export", "sh"))
        for tool, rows in self.read_with_each_tool("Reading an export"):
            with self.subTest(tool):
                self.assertEqual([type(rows[3][name]) for name in ("n", "id", "long")], [float, str, int])
                self.assert_same(rows, arrays=True, text_columns={"id", "ok", "exact"})

    def test_an_export_of_nothing_opens(self):
        shell("bucketlog push events; bucketlog read events --offset 1 -o events.parquet", "{}")
        self.assertEqual([rows for _, rows in self.read_with_each_tool("Reading an export")], [[], [], []])

    def test_duckdb_reads_objects_in_zstandard(self):
        shell(*recipes("Reading the objects", "sh"))
        database = connect().execute(*recipes("Reading the objects", "sql"))
        quakes = [json.loads(line) for line in QUAKES.splitlines()]
        found = database.sql("SELECT id, properties.mag FROM quakes").fetchall()
        self.assertEqual(found, [(quake["id"], quake["properties"]["mag"]) for quake in quakes])


if __name__ == "__main__":
    unittest.main()
