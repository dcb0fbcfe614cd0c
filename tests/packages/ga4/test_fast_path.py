"""Where the Arrow path repeats a rule, it gives what the SQL gives."""

import random
import shutil
import subprocess
import sys
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from lakehaul.config.ga4 import Ga4Settings
from lakehaul.demo import ga4_generator
from lakehaul.lake import schemas
from lakehaul.packages import ga4
from lakehaul.packages.ga4 import domains
from lakehaul.packages.ga4.fast_path import numbers
from lakehaul.packages.ga4.fast_path.arrays import distinct
from lakehaul.packages.ga4.rules import Rules
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.sql.to_duckdb.connection import connect
from lakehaul.sql.to_duckdb.translate import translate
from tests.packages.ga4 import exports
from tests.packages.ga4.comparing import comparable

DAY = date(2021, 1, 1)
ANY_SETTINGS = Ga4Settings.model_validate({"type": "ga4", "from": "x"})
SETTINGS = """
timezone = "Asia/Kolkata"
exclude_when = { percent_scrolled = [90] }
event_params = { clean_event = "string", load_time_ms = "float" }
user_properties = { tier = "string" }
strip_url_params = ["gclid"]
"""


@pytest.fixture(params=["real", "generated"])
def day(request):
    if request.param == "generated":
        return pa.Table.from_batches(ga4_generator.batches(DAY, 500))
    rows = pq.read_table(request.getfixturevalue("real_data") / "ga4/days/events_20210101.parquet")
    purchases = rows.filter(pc.field("event_name") == "purchase")
    return pa.concat_tables([rows.take(list(range(0, len(rows), 50))), purchases])


@pytest.mark.services
def test_every_column_of_a_day(day, zetasql, tmp_path):
    (tmp_path / "export").mkdir()
    pq.write_table(day, tmp_path / "export/events_20210101.parquet")
    exports.configure(tmp_path, SETTINGS)
    exports.run_events(tmp_path)
    raw = pa.Table.from_batches(schemas.conform(batch, EVENTS) for batch in day.to_batches())
    given = {"raw.web_events": raw.append_column("dt", pa.repeat(DAY, len(raw)))}
    events = ga4.tables("web", exports.settings_of(tmp_path))[0]
    theirs, ours = (
        sorted(map(comparable, rows), key=lambda row: row["event_id"])
        for rows in (
            zetasql.evaluate(events.text, given, {"begin": DAY, "end": DAY}),
            exports.read(tmp_path, "events").to_pylist(),
        )
    )
    assert len(ours) > 300
    for their_row, our_row in zip(theirs, ours, strict=True):
        assert their_row == our_row


@pytest.mark.services
def test_the_site_of_a_host_under_each_kind_of_suffix(zetasql):
    rules = domains.suffix_rules()
    suffixes = [*rules.suffixes[::60], *rules.wildcards[::8], *rules.exceptions, "com", "unknown"]
    hosts = [prefix + suffix for suffix in suffixes for prefix in ("", "a.", "b.a.", "c.b.a.")]
    hosts += ["10.0.0.1", "[::1]", "a.b.test.", ".a.test", "a..b.test", "a b.c.test"]
    templates = Rules("web", ANY_SETTINGS).templates
    sql = f"SELECT url_hostname, {templates.get_template('site.sql').render()} AS site FROM raw.hosts"
    found = zetasql.evaluate(sql, {"raw.hosts": pa.table({"url_hostname": hosts})})
    assert {row["url_hostname"]: row["site"] for row in found} == {h: domains.site_of(h) for h in hosts}


@pytest.mark.parametrize("rows", [0, 1, 3000])
def test_hits_are_numbered_as_the_stage_numbers_them(rows, monkeypatch):
    """On two days, with ties, NULLs and hits that get no number."""
    monkeypatch.setattr(numbers, "ROWS_PER_SORT", 700)
    chance, before = random.Random(rows), DAY - timedelta(1)
    choices = {
        "session_id": [None, 0, -1, -(2**63), 2**63 - 1, *range(5, 40)],
        "event_timestamp": [None, *range(20)],
        **{name: [None, -1, 0, 1] for name in ("page_id", "ordering_id", "event_index")},
        "event_name": [None, "page_view", "scroll", "scroll"],
        "is_measurement_protocol": [True, *[False] * 9],
    }

    def hits(day):
        columns = {name: pa.array(values) for name, values in choices.items()}
        taken = {
            n: c.take(pa.array(chance.choices(range(len(c)), k=rows), pa.int64())) for n, c in columns.items()
        }
        ids = pa.array(chance.sample(range(100, 10**9), rows), pa.int64())
        return pa.table(taken | {"event_id": ids, "event_date": pa.repeat(day, rows)})

    days = [hits(DAY), hits(before)]
    ours = pa.table({"event_id": days[0]["event_id"]} | numbers.numbered(days))
    sql = Rules("web", ANY_SETTINGS).stages(["numbers"], ours.column_names)
    with connect() as database:
        database.register("given", given := pa.concat_tables(days))
        text = translate(sql, database, {"given": given.schema}, {"begin": DAY, "end": DAY}, built_in=True)
        theirs = database.sql(text).to_arrow_table()
    assert len(ours) == rows
    assert ours.sort_by("event_id").to_pylist() == theirs.sort_by("event_id").to_pylist()


def test_distinct_rows_stay_apart_however_many_columns_differ():
    """More combinations than an INT64 holds, and a NULL struct beside NULL fields."""
    columns = {f"c{n}": [*range(300), 0, None] for n in range(12)}
    table = pa.table(columns | {"s": [{"a": "x"}] * 300 + [{"a": None}, None]})
    twice = pa.concat_tables([table, table])
    different, indices = distinct(twice)
    assert pa.table(different).equals(table)
    assert table.take(indices).equals(twice)


def test_events_are_built_without_importing_sqlglot(tmp_path):
    exports.write(tmp_path / "export", exports.person("u", exports.hit()))
    exports.configure(tmp_path)
    exports.run_events(tmp_path)
    shutil.rmtree(tmp_path / "lake/curated")
    command = [sys.executable, "-X", "importtime", "-m", "lakehaul", "run", "curated.web_events"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "fast_path" in imports
    assert "sqlglot" not in imports


def test_parameters_whose_text_slot_holds_numbers(tmp_path):
    """As in Google's public sample, where a slot that is always empty has the type INT64."""
    slots = pa.struct([("string_value", pa.int64()), ("int_value", pa.int64())])
    odd = pa.field("event_params", pa.list_(pa.struct([("key", pa.string()), ("value", slots)])))
    schema = EVENTS.set(EVENTS.get_field_index("event_params"), odd)
    exports.write(tmp_path / "export", exports.person("u", exports.hit(session=7, url=None)), schema)
    exports.configure(tmp_path)
    exports.run_events(tmp_path)
    assert exports.read(tmp_path, "events")["params"][0]["ga_session_id"].as_py() == 7
