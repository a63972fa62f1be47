"""Several engines follow the recipes of docs/reference/tables.md. `cargo xtask analysis` runs this."""

import datetime
import json
import os
import re
import subprocess
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

import chdb
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, TableFeatures
from deltalake.exceptions import DeltaError

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/tables.md").read_text(encoding="utf-8")
GUIDE = (ROOT / "docs/guides/analysis.md").read_text(encoding="utf-8")
QUAKES = (ROOT / "examples/earthquakes.jsonl").read_text(encoding="utf-8")

# Each becomes a file of the table.
DRIFT = [
    '{"n":1,"id":9007199254740993,"user":{"name":"Zoë 🦆"},"ok":true,"late":null}\n{}\n',
    '{"n":2.5,"id":2,"user":{"name":"=1\\n","age":30},"tags":["a",{"b":1}],"late":7}\n',
    '{"n":"n/a","id":0.5,"ID":3,"date":"today","_time":1,"user":"nobody","ok":1,"tags":"a"}\n',
    '{"n":3,"id":18446744073709551615,"late":0.1,"exact":0.12345678901234567890123,"*":1,"a b":""}\n',
    QUAKES.replace('"id":', '"quake":'),
]


RENAMED = {"ID_2": "ID", "date_2": "date", "_time_2": "_time", "*_2": "*"}

# The forms in which programs print one price, and fields that come and go. Each becomes a file of the table.
SALES = [
    '{"price":10,"user":{"id":9007199254740993},"ts":"2026-09-21T15:30:00.123456Z"}\n{"price":20,"note":"a"}\n',
    '{"price":10.5,"user":{"id":2},"date":"today","unit price, net":1}\n',
    '{"price":"10.25","note":7,"ts":1790000000,"Price":1000,"_time":1}\n{"price":"n/a"}\n',
    '{"price":99.989999999999995,"counts":{"a":1},"note":"' + "\U0010ffff" * 100 + '"}\n',
]


def recipes(heading, language, page=PAGE):
    """The code blocks under a heading of the page, up to the next of its level."""
    section = re.search(rf"^#+ {heading}$(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)[1]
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


def in_clickhouse(address, select="*", where="true"):
    if address.startswith("s3://"):
        url, key, secret = address.replace("s3:/", os.environ["AWS_ENDPOINT_URL"]), *credentials()
        source = f"deltaLake('{url}', '{key}', '{secret}')"
    else:
        source = f"deltaLakeLocal('{address}')"
    return chdb.query(f"SELECT {select} FROM {source} WHERE {where}", "ArrowTable").to_pylist()


def credentials():
    return os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]


class InAFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, ROOT)
        os.chdir(folder.name)
        Path("examples").symlink_to(ROOT / "examples")


class DeltaOnADirectory(InAFolder):
    def setUp(self):
        super().setUp()
        self.tables = self.place()
        self.address = f"{self.tables}/events"

    def place(self):
        return str(Path("tables").absolute())

    def add(self, lines, flags=""):
        shell(f"bucketlog push events; bucketlog table events --to '{self.tables}' {flags}", lines)

    def read_with_each_engine(self):
        engines = {
            "deltalake": DeltaTable(self.address).to_pyarrow_table(engine="datafusion").to_pylist(),
            "Polars": pl.read_delta(self.address).to_dicts(),
            "ClickHouse": in_clickhouse(self.address),
        }
        return [(engine, sorted(rows, key=lambda row: row["_offset"])) for engine, rows in engines.items()]

    def assert_offsets(self, expected):
        for engine, rows in self.read_with_each_engine():
            self.assertEqual([(row["_offset"], row["n"]) for row in rows], [(n, n) for n in expected], engine)

    def test_each_engine_gets_the_sums_of_records_that_drift(self):
        self.add(SALES[0], "--delta --column ts=timestamp --column counts=json")
        for lines in SALES[1:]:
            self.add(lines)
        pushed = [json.loads(line)["time"] for line in shell("bucketlog read events --envelope").splitlines()]
        pushed = [datetime.datetime.fromisoformat(time) for time in pushed]
        times = [datetime.datetime.fromisoformat(time) for time in ("2026-09-21T15:30:00.123456Z", "2026-09-21T14:13:20Z")]
        expected = {
            "_offset": [0, 1, 2, 3, 4, 5],
            "_time": pushed,
            "date": [time.date() for time in pushed],
            "price": [10, 20, 10.5, 10.25, 99.99],
            "Price_2": [1000],
            "user_id": [9007199254740993, 2],
            "ts": times,
            "note": ["a", "7", "\U0010ffff" * 100],
            "date_2": ["today"],
            "_time_2": [1],
            "unit_price__net": [1],
            "counts": ['{"a":1}'],
            "_rest": ['{"price":"10.25","note":7}', '{"price":"n/a"}', '{"price":99.989999999999995}'],
        }
        for engine, rows in self.read_with_each_engine():
            found = {name: [row[name] for row in rows if row[name] is not None] for name in rows[0]}
            self.assertEqual(found, expected, engine)
        self.assertAlmostEqual(in_clickhouse(self.address, "sum(price) AS total")[0]["total"], 150.74)

        # An engine skips files by their statistics, so a wrong bound would lose these rows.
        conditions = [
            (pl.col("price") > 99, "price > 99", 5),
            (pl.col("user_id") == 9007199254740993, "user_id = 9007199254740993", 0),
            (pl.col("ts") >= times[0], "ts >= toDateTime64('2026-09-21 15:30:00.123456', 6, 'UTC')", 0),
            (pl.col("note") > "\U0010ffff" * 99, "note > '" + "\U0010ffff" * 99 + "'", 5),
        ]
        for for_polars, for_clickhouse, offset in conditions:
            self.assertEqual(pl.scan_delta(self.address).filter(for_polars).collect()["_offset"].to_list(), [offset])
            self.assertEqual(in_clickhouse(self.address, "_offset", for_clickhouse), [{"_offset": offset}])
        files = DeltaTable(self.address).to_pyarrow_dataset().get_fragments(pc.field("price") > 99)
        self.assertEqual(len(list(files)), 1)

    def test_it_goes_on_after_a_delete_a_compaction_a_vacuum_and_a_cleaned_log(self):
        for n in range(12):
            self.add(f'{{"n":{n}}}', "--delta")
        table = DeltaTable(self.address)
        table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        # This leaves only our own checkpoint to tell of the first files.
        table.cleanup_metadata()
        with self.assertRaises(DeltaError):
            DeltaTable(self.address, version=1)
        self.assert_offsets(range(12))

        table.delete("n >= 10")
        table.optimize.compact()
        table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
        table.create_checkpoint()
        table.cleanup_metadata()
        self.add('{"n":12,"new":true}')
        self.assert_offsets([*range(10), 12])

        # Our next checkpoint builds on that of `deltalake`.
        for n in range(13, 24):
            self.add(f'{{"n":{n}}}')
        DeltaTable(self.address).cleanup_metadata()
        with self.assertRaises(DeltaError):
            DeltaTable(self.address, version=table.version())
        self.assert_offsets([*range(10), *range(12, 24)])

    def test_it_stops_at_a_protocol_that_it_does_not_write(self):
        self.add('{"n":0}', "--delta")
        DeltaTable(self.address).alter.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
        said = shell(f"bucketlog push events; ! bucketlog table events --to '{self.tables}' 2>&1", '{"n":1}')
        self.assertIn("writer version 7", said)


class DeltaOnMinio(DeltaOnADirectory):
    def place(self):
        return f"{os.environ['BUCKETLOG_TEST_S3']}/{self._testMethodName}"


class Recipes(InAFolder):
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

    def assert_same(self, rows, arrays, text_columns=(), json_columns=()):
        envelopes = [parse(line) for line in shell("bucketlog read events --envelope").splitlines()]
        self.assertEqual(len(rows), len(envelopes))
        for row, envelope in zip(rows, envelopes):
            self.assertEqual(row.pop("_offset"), envelope["offset"])
            self.assertEqual(row.pop("_time"), datetime.datetime.fromisoformat(envelope["time"]))
            expected, rest = flat(envelope["record"], arrays), parse(row.pop("_rest", "{}"))
            row = {RENAMED.get(name, name): cell for name, cell in row.items()}
            self.assertEqual({*row, *rest}, set(expected))
            for name, value in expected.items():
                is_text = name in text_columns and not isinstance(value, str)
                is_json = is_text or name in json_columns or isinstance(value, (list, dict))
                found = rest[name] if name in rest else parse(row[name]) if is_json else row[name]
                self.assertEqual(comparable(found), comparable(value), name)

    def test_the_first_example_finds_the_networks_with_the_most_quakes(self):
        [commands] = recipes("Make a table", "console", GUIDE)
        shell(commands.replace("$ ", ""))
        names = {}
        exec(*recipes("Make a table", "python", GUIDE), names)  # noqa: S102
        self.assertEqual(names["busiest"].rows(), [("nc", 18, 2.31), ("ci", 21, 2.0), ("ak", 27, 4.4)])

    def test_a_bare_glob_of_a_plain_table_gives_no_changed_value(self):
        for lines in SALES:
            shell("bucketlog push events; bucketlog table events --to tables", lines)
        prices = [10, 20, 10.5, 10.25, None, 99.99]
        found = connect().sql("SELECT price FROM 'tables/events/*/*.parquet' ORDER BY _offset").fetchall()
        self.assertEqual([price for (price,) in found], prices)
        found = chdb.query("SELECT price FROM file('tables/events/*/*.parquet') ORDER BY _offset", "ArrowTable")
        self.assertEqual(found["price"].to_pylist(), prices)

    def test_a_table_whose_fields_drift_gives_the_values_that_were_pushed(self):
        for lines in DRIFT:
            shell("bucketlog push events; bucketlog table events --to tables", lines)
        # The command's clock cannot be set, so this stands in for one that has stepped back.
        stepped_back = datetime.date(2001, 2, 3)
        last = max(Path("tables/events").glob("*/*"), key=lambda file: file.name)
        os.renames(last, f"tables/events/date={stepped_back}/{last.name}")

        for tool, rows in self.read_with_each_tool("Reading a plain table"):
            with self.subTest(tool):
                dates = [row["_time"].astimezone(datetime.UTC).date() for row in rows[:5]]
                self.assertEqual([row.pop("date") for row in rows], dates + [stepped_back] * 100)
                self.assertEqual([row["_offset"] for row in rows if "_rest" in row], [3, 4])
                self.assertEqual([type(rows[0][name]) for name in ("n", "id", "ok")], [float, int, bool])
                self.assert_same(rows, arrays=False, json_columns={"tags"})

        database = connect().execute(*recipes("Reading a plain table", "sql"))
        self.assertEqual(database.sql("SELECT _rest->>'n' FROM events WHERE _offset = 3").fetchall(), [("n/a",)])

    def test_an_export_gives_the_values_that_were_pushed(self):
        mixed = '{"n":3,"id":0.5,"ok":"yes","exact":0.12345678901234567890123,"long":-9007199254740993}\n'
        shell("bucketlog push events", DRIFT[0] + DRIFT[1] + mixed + DRIFT[-1])
        shell(*recipes("Reading an export", "sh"))
        for tool, rows in self.read_with_each_tool("Reading an export"):
            with self.subTest(tool):
                self.assertEqual([type(rows[3][name]) for name in ("n", "id", "long")], [float, str, int])
                self.assert_same(rows, arrays=True, text_columns={"id", "ok", "exact"})

    def test_an_export_renames_what_clashes_and_keeps_doubles_of_17_digits(self):
        lines = '{"price":99.989999999999995,"_time":"mine","id":1,"ID":2}\n{"price":0.6}\n'
        shell("bucketlog push events", lines)
        shell(*recipes("Reading an export", "sh"))
        for tool, (first, second) in self.read_with_each_tool("Reading an export"):
            self.assertEqual([first[name] for name in ("_time_2", "id", "ID_2")], ["mine", 1, 2], tool)
            self.assertEqual([first["price"], second["price"]], [99.99, 0.6], tool)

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
    os.environ["AWS_ALLOW_HTTP"] = "true"
    unittest.main()
