"""The GA4 tables as days arrive, are restated and change their shape, and as settings change."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import farmhash
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakehaul import Project
from lakehaul.config.ga4 import MARTS, Ga4Settings
from lakehaul.demo import ga4_generator
from lakehaul.packages import ga4
from lakehaul.packages.ga4.fast_path import builder, dedupe, hits, numbers, shards
from lakehaul.sources.ga4.schema import EVENTS
from tests.packages.ga4 import exports
from tests.packages.ga4.cases import purchase
from tests.packages.ga4.conftest import REAL_SETTINGS
from tests.packages.ga4.exports import DAY, hit, in_order, person


def test_the_real_days(real_lake):
    (counts,) = exports.select(
        real_lake,
        """
        WITH sessions AS (
          SELECT
            COUNT(DISTINCT event_date) AS days,
            COUNT(DISTINCT hit_number) = COUNT(*) AND MAX(hit_number) = COUNT(*) AS unbroken
          FROM curated.web_events GROUP BY session_id
        )
        SELECT
          (SELECT COUNT(*) FROM curated.web_events),
          (SELECT COUNT(DISTINCT event_id) FROM curated.web_events),
          (SELECT COUNT(*) FROM curated.web_sessions),
          (SELECT COUNT(*) FROM curated.web_users),
          (SELECT COUNTIF(days > 1) FROM sessions),
          (SELECT COUNTIF(NOT unbroken) FROM sessions),
          (SELECT SUM(ecommerce.purchase_revenue) FROM curated.web_events),
          (SELECT SUM(revenue) FROM curated.web_transactions),
          (SELECT SUM(revenue) FROM curated.web_sessions),
          (SELECT SUM(revenue) FROM curated.web_users)
        """,
    ).to_pylist()
    # Three purchases were sent twice, for 54 in all.
    assert list(counts.values()) == [125_037, 125_037, 13_655, 12_221, 25, 0, 6752, 6698, 6698, 6698]


@pytest.mark.services
def test_the_real_days_one_at_a_time_give_the_same_tables(real_lake, real_data, tmp_path):
    days = sorted((real_data / "ga4/days").iterdir())
    shutil.copy(real_lake / "spend.sql", tmp_path)
    exports.configure(tmp_path, REAL_SETTINGS)
    (tmp_path / "export").mkdir()
    for index in (3, 0, 4, 2, 1):
        shutil.copy(days[index], tmp_path / "export")
        exports.run(tmp_path)
    for name in exports.TABLES:
        assert in_order(tmp_path, name).equals(in_order(real_lake, name)), name


def test_a_restated_day_rebuilds_what_depends_on_it_and_no_more(tmp_path):
    days = [person(f"u{n}", hit(day=n), purchase(f"T{n}", 5.0, day=n, at=1)) for n in range(4)]
    exports.write(tmp_path / "export", [event for day in days for event in day])
    (tmp_path / "revenue.sql").write_text(
        "SELECT session_date, SUM(revenue) AS revenue FROM curated.web_sessions "
        "WHERE session_date BETWEEN @begin AND @end GROUP BY 1"
    )
    exports.configure(tmp_path, "[models.web_revenue]\nsql = 'revenue.sql'\npartition_by = 'session_date'")
    exports.run(tmp_path)
    assert exports.run(tmp_path) == {}
    files = set(tmp_path.glob("lake/curated/*/*/*.parquet"))

    exports.write(tmp_path / "export", person("u1", hit(day=1), purchase("T1", 7.0, day=1, at=1)))
    built = exports.run(tmp_path)
    assert built["events"] == built["session_days"] == ["2025-07-02", "2025-07-03"]
    assert built["traffic_daily"] == built["revenue"] == ["2025-07-02"]
    written = set(tmp_path.glob("lake/curated/*/*/*.parquet")) - files
    for name in ("sessions", "users", "transactions"):
        assert [path.parent.name[-10:] for path in written if f"web_{name}" in path.parts] == ["2025-07-02"]
    assert exports.select(tmp_path, "SELECT SUM(revenue) AS r FROM curated.web_revenue")["r"][0].as_py() == 22

    Project(tmp_path / "lakehaul.toml").forget(user_pseudo_ids=["u1"])
    for name in exports.WITH_IDS:
        assert "u1" not in exports.read(tmp_path, name)["user_pseudo_id"].to_pylist()


@pytest.mark.parametrize(
    ("setting", "stale"),
    [
        ({"timezone": "Asia/Tokyo"}, ["events"]),
        ({"exclude_events": ["a"]}, ["events"]),
        ({"exclude_hostnames": ["a"]}, ["events"]),
        ({"include_hostnames": ["a"]}, ["events"]),
        ({"drop_measurement_protocol": True}, ["events"]),
        ({"event_params": {"a": "int"}}, ["events"]),
        ({"user_properties": {"a": "int"}}, ["events", "session_days", "users"]),
        ({"item_params": {"a": "int"}}, ["events"]),
        ({"url_params": {"a": "int"}}, ["events"]),
        ({"strip_url_params": ["a"]}, ["events"]),
        ({"ignore_referrers": ["a"]}, ["events"]),
        ({"click_ids": {"gclid": {"source": "a"}}}, ["events"]),
        ({"channel_sites": {"video": ["a"]}}, ["inherited_sources", "sessions"]),
        ({"exclude_when": {"a": ["b"]}}, ["events"]),
        ({"channels": [{"name": "A", "when": "TRUE"}]}, ["inherited_sources", "sessions"]),
        ({"key_events": ["a"]}, ["order_events", "sessions", "users", "conversions"]),
        ({"lookback_days": 5}, ["inherited_sources", "attribution"]),
        ({"max_rows": 5, "schedule": "1 * * * *", "intraday": True}, []),
    ],
    ids=str,
)
def test_a_setting_changes_the_fingerprint_of_the_tables_that_it_decides(setting, stale):
    before, after = (
        ga4.tables("web", Ga4Settings.model_validate({"type": "ga4", "from": "x"} | more))
        for more in ({}, setting)
    )
    assert [a.name[4:] for a, b in zip(before, after, strict=True) if a.fingerprint != b.fingerprint] == stale


def test_a_summary_is_kept_as_long_as_the_tables_that_need_it():
    kept = {"sessions": {"keep_days": 90}, "users": {"keep_days": 30}}
    settings = Ga4Settings.model_validate({"type": "ga4", "from": "x", "tables": kept})
    days = {table.name: table.settings.keep_days for table in ga4.tables("web", settings)}
    assert (days["web_sessions"], days["web_session_days"], days["web_order_events"]) == (90, 90, None)
    assert {days[f"web_{name}"] for name in (*MARTS, "conversions", "journeys")} == {90}


def test_promoting_a_parameter_later_fills_it_for_old_days(tmp_path):
    exports.write(tmp_path / "export", person("u", hit(theme="dark")))
    exports.configure(tmp_path, "[sources.web.tables.events]\npath = 'elsewhere'")
    exports.run_events(tmp_path)
    exports.configure(tmp_path, "event_params.theme = 'string'\ntables.events.path = 'elsewhere'")
    assert exports.run_events(tmp_path) == {"events": [str(DAY)]}
    assert exports.read(tmp_path, "events")["params_custom"].to_pylist() == [{"theme": "dark"}]
    assert (tmp_path / "elsewhere/_delta_log").is_dir()


def test_any_mix_of_eras_and_shards_builds(tmp_path):
    """A day from before most columns, an empty one, and a fresh shard with fields that nobody has seen."""
    old = pa.schema(
        EVENTS.field(name) for name in ("user_pseudo_id", "event_name", "event_date", "event_timestamp")
    )
    device = pa.struct([("hologram", pa.struct([("depth", pa.int64())])), ("category", pa.string())])
    new = EVENTS.set(EVENTS.get_field_index("device"), pa.field("device", device)).append(
        pa.field("mood", pa.string())
    )
    exports.write(tmp_path / "export", person("u", hit()), old)
    pq.write_table(EVENTS.empty_table(), tmp_path / "export/events_20250702.parquet")
    future = hit(day=2, set={"device": {"hologram": {"depth": 3}, "category": "tv"}, "mood": "calm"})
    exports.write(tmp_path / "export", person("u", future), new, "events_fresh")
    exports.configure(tmp_path)
    exports.run(tmp_path)
    assert [row and row["category"] for row in in_order(tmp_path, "events")["device"].to_pylist()] == [
        None,
        "tv",
    ]
    assert [day["kept"] for day in exports.details(tmp_path).values()] == [1, 0, 1]


def test_rows_do_not_depend_on_input_order_or_on_how_the_work_is_cut_up(tmp_path, monkeypatch):
    days = {
        DAY + timedelta(n): pa.Table.from_batches(ga4_generator.batches(DAY + timedelta(n), 3000))
        for n in (0, 1)
    }
    for folder in (tmp_path / "whole", tmp_path / "cut"):
        (folder / "export").mkdir(parents=True)
        for day, rows in days.items():
            geo = rows["geo"].take(list(range(400))[::-1])
            rows = pa.concat_tables(
                [rows, rows[:400].set_column(rows.schema.get_field_index("geo"), "geo", geo)]
            )
            if folder.name == "cut":
                rows = rows.take(list(range(len(rows)))[::-1])
            pq.write_table(rows, folder / f"export/events_{day:%Y%m%d}.parquet")
        exports.configure(folder, "max_rows = 700" if folder.name == "cut" else "")
        exports.run_events(folder)
        for module, limit in (
            (hits, "HITS_PER_QUERY"),
            (dedupe, "ROWS_PER_SORT"),
            (numbers, "ROWS_PER_SORT"),
            (builder, "ROWS_PER_QUERY"),
            (shards, "ROWS_PER_SHARE"),
        ):
            monkeypatch.setattr(module, limit, 1200)
        monkeypatch.setattr(shards, "_SMALL_BATCH", 500)
        monkeypatch.setattr(dedupe, "TWINS_PER_QUERY", 300)
    assert all(day["duplicate"] >= 400 for day in exports.details(tmp_path / "cut").values())
    assert in_order(tmp_path / "whole", "events").equals(in_order(tmp_path / "cut", "events"))


def test_ids_are_as_documented(tmp_path):
    exports.write(tmp_path / "export", person("é", hit(session=7, set={"stream_id": "12"})))
    exports.configure(tmp_path)
    exports.run_events(tmp_path)
    (row,) = exports.read(tmp_path, "events").to_pylist()
    assert row["event_id"] % 2**64 == farmhash.Fingerprint64("20270;1751371200000000;9:page_view2:é;2:121;;;")
    assert row["session_id"] % 2**64 == farmhash.Fingerprint64("é|7")


def test_events_that_hash_alike_all_stay_with_ids_of_their_own(tmp_path, monkeypatch):
    real = farmhash.Fingerprint64
    monkeypatch.setattr(farmhash, "Fingerprint64", lambda text: real(text) if b"#" in text else 42)
    events = person("u", hit(), hit(), hit(a=1), hit("scroll"), hit(at=1))
    for name, rows in ("forwards", events), ("backwards", events[::-1]):
        exports.write(tmp_path / name / "export", rows)
        exports.configure(tmp_path / name)
        exports.run_events(tmp_path / name)
    built = in_order(tmp_path / "forwards", "events")
    assert len(built) == len(built["event_id"].unique()) == 4
    assert 42 in built["event_id"].to_pylist()
    assert built.equals(in_order(tmp_path / "backwards", "events"))


def test_ids_that_are_alike_even_when_hashed_again_fail_the_day(tmp_path, monkeypatch):
    monkeypatch.setattr(farmhash, "Fingerprint64", lambda text: 42)
    exports.write(tmp_path / "export", person("u", hit(), hit(at=1)))
    exports.configure(tmp_path)
    errors = [line.error for line in Project(tmp_path / "lakehaul.toml").run() if line.error]
    assert "are not unique" in errors[0]
    assert not list(tmp_path.glob("lake/curated/web_events/*/*.parquet"))


def test_a_day_that_does_not_reconcile_leaves_the_table_as_it_was(tmp_path, cli):
    exports.write(tmp_path / "export", person("u", hit(), hit(at=1)))
    exports.configure(tmp_path)
    exports.run_events(tmp_path)
    (stored,) = tmp_path.glob("lake/raw/web/events/*/*.parquet")
    pq.write_table(pq.ParquetFile(stored).read()[:1], stored)
    exports.configure(tmp_path, "timezone = 'Asia/Tokyo'")
    assert "Raw has 2 events on 2025-07-01" in cli("run", "curated.web_events", code=1).err
    assert exports.read(tmp_path, "events")["time"][0]["hour_local"].as_py() == 12


def test_curate_and_engine_decide_whether_and_where_tables_are_built():
    def engines(**more):
        settings = Ga4Settings.model_validate({"type": "ga4", "from": "bq://p/d", **more})
        return {table.settings.engine for table in ga4.tables("web", settings)}

    assert (engines(), engines(engine="bigquery"), engines(curate=False)) == ({None}, {"bigquery"}, set())


def test_the_manual_names_every_column(case_lake):
    words = set(re.findall(r"`(\w+)`", (Path(__file__).parents[3] / "docs/ga4.md").read_text("utf-8")))
    tables = case_lake("default")[1]
    for name in ("events", "sessions", "users", "transactions", *MARTS):
        assert not set(tables[name].column_names) - words
    for name in ("time", "page", "traffic", "click_ids", "url_params", "params", "batch"):
        assert not set(tables["events"][name].type.names) - words


def test_every_column_is_described(case_lake):
    folder, tables = case_lake("configured")
    for table in ga4.tables("web", exports.settings_of(folder)):
        exported = EVENTS.field("items").type.value_type.names
        assert table.internal or not {*tables[table.name[4:]].column_names} - {*table.columns, *exported}, (
            table.name
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("exclude_hostnames = ['https://a.test/']", "leave out scheme, port and path"),
        ("event_params = { a = 'integer' }", "'string', 'int' or 'float'"),
        ("event_params = { a-b = 'int', A_b = 'int' }", "same column as 'a-b'"),
        ("url_params = { a = { type = 'int', column = 'x`' } }", "cannot be a column"),
        ("click_ids.'a b' = {}", "lower-case letters"),
        ("click_ids.gclid.medium = 'paid'", "a medium needs a source"),
        ("tables.transactions.keep_days = 5", "set sessions.keep_days to 5 or less"),
        ("tables.sessions.keep_days = 5\ntables.users.keep_days = 6", "set users.keep_days to 5 or less"),
        ("tables.events.engine = 'bigquery'", "set `engine` on the source"),
        (
            "tables.sessions.keep_days = 5\ntables.users.keep_days = 5\ntables.pages_daily.keep_days = 6",
            "pages_daily.keep_days to 5",
        ),
        ("key_events = []", "sources.web.key_events"),
        ("key_events = ['a-b', 'a_b']", "same field of key_events_by_name"),
        ("key_events = ['a']\nexclude_events = ['a']", "key_events names 'a', which exclude_events drops"),
        ("exclude_when.a = 'b'", "exclude_when.a: must be a list"),
        ("session_params = ['theme']", "session_params names 'theme', which event_params does not promote"),
        ("lookback_days = 0", "sources.web.lookback_days"),
        ("cost = 'ad_cost'", "sources.web.cost: 'ad_cost' is not a table"),
        ("cost = 'curated.a'\nmarts = false", "cost goes into daily traffic"),
        ("channels = [{ name = 'A' }]", "channels.0.when: this key is required"),
        ("channel_sites.file = 'none.csv'", "sources.web.channel_sites.file"),
        ("channel_sites.serch = []", "Did you mean 'search'"),
    ],
)
def test_mistakes_in_the_settings_are_named(tmp_path, cli, settings, message):
    exports.configure(tmp_path, settings)
    assert message in cli("plan", code=2).err
