"""Models: deciding that nothing is stale, and refreshing one day beside dbt-duckdb.

Nothing stale: a folder lake with 1,100 days and 20 built models, a chain of daily ones and seven-day
windows. `lakehaul run` is timed whole, so it includes listing the source.

One day: ten generated GA4 days are in raw, and one is loaded again before each timing. lakehaul finds the
stale day itself; dbt is told which it is. dbt's incremental model (delete+insert) reads the same Parquet
files with partition pruning, uses list lookups rather than the slow UNNEST form, has its partial-parse
cache warm and its telemetry off, and writes to its own DuckDB file. The two results are compared.
dbt-core is held below 1.12, whose install downloads a parser from outside the package registry.
"""

import subprocess
import tempfile
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import LAKEHAUL, cached, measure, peer_python, print_table
from lakehaul import Project
from lakehaul.demo import ga4_generator

FIRST = date(2023, 1, 1)
DAYS, MODELS = 1100, 20
GA4_DAYS, GA4_ROWS = 10, 100_000

MODEL = """
SELECT dt AS event_date, event_name, {location} AS page, COUNT(*) AS events,
  COUNT(DISTINCT user_pseudo_id) AS users, COUNT(DISTINCT {session}) AS sessions
FROM {events} WHERE {dates} GROUP BY 1, 2, 3
"""
DBT_FILES = {
    "dbt_project.yml": "name: peer\nprofile: peer\nflags:\n  send_anonymous_usage_stats: false\n",
    "profiles.yml": "peer:\n  target: dev\n  outputs:\n    dev:\n      type: duckdb\n      path: peer.duckdb\n",
    "models/pages.sql": "{{ config(materialized='incremental', incremental_strategy='delete+insert', "
    "unique_key='event_date') }}"
    + MODEL.format(
        location="list_filter(event_params, lambda p: p.key = 'page_location')[1].value.string_value",
        session="list_filter(event_params, lambda p: p.key = 'ga_session_id')[1].value.int_value",
        events="read_parquet('../lake/raw/ga4/events/*/*.parquet', hive_partitioning = true)",
        dates="{% if is_incremental() %} dt = DATE '{{ var('day') }}' {% else %} TRUE {% endif %}",
    ),
}
DBT_ENVIRONMENT = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
PEER_ROWS = "import duckdb; print(duckdb.connect('peer.duckdb').sql('FROM pages ORDER BY ALL').fetchall())"


def _history(folder: Path) -> None:
    (folder / "in").mkdir()
    for number in range(DAYS):
        pq.write_table(pa.table({"n": [number]}), folder / f"in/t_{FIRST + timedelta(number):%Y%m%d}.parquet")
    config = 'lake = "lake"\n[sources.s]\ntype = "tables"\nfrom = "in"\n'
    for number in range(MODELS):
        source, before = f"curated.m{number - 1}" if number else "raw.s_t", 6 * (number % 2)
        (folder / f"m{number}.sql").write_text(
            f"SELECT * FROM (SELECT dt, MAX(n) OVER (ORDER BY dt ROWS {before} PRECEDING) AS n FROM {source} "
            f"WHERE dt BETWEEN @begin - {before} AND @end) WHERE dt >= @begin"
        )
        config += f'[models.m{number}]\nsql = "m{number}.sql"\npartition_by = "dt"\nmax_days = 400\n'
    (folder / "lakehaul.toml").write_text(config)
    assert sum(line.outcome == "built" for line in Project(folder / "lakehaul.toml").run()) == DAYS * MODELS


def _export(folder: Path) -> None:
    for number in range(GA4_DAYS):
        ga4_generator.write_day(folder, FIRST + timedelta(number), GA4_ROWS)


def nothing_stale() -> None:
    folder = cached(f"models-history-{DAYS}x{MODELS}", _history)
    assert {line.action for line in Project(folder / "lakehaul.toml").plan()} == {"skip"}
    rows = (
        (f"`lakehaul {verb}`", measure([*LAKEHAUL, verb], cwd=folder)) for verb in ("run", "plan", "status")
    )
    print_table((f"Nothing stale, {DAYS:,} days and {MODELS} models", "Time"), rows)


def one_day(folder: Path) -> None:
    export = cached(f"models-ga4-{GA4_DAYS}x{GA4_ROWS}", _export)
    python = peer_python("dbt-duckdb", "dbt-duckdb", "dbt-core<1.12")
    raw_only = f'lake = "lake"\n[sources.ga4]\ntype = "ga4"\nfrom = "{export}"\ncurate = false\n'
    lookup = "(SELECT value.{} FROM UNNEST(event_params) WHERE key = '{}')"
    files = {
        "raw.toml": raw_only,
        "lakehaul.toml": raw_only + '[models.pages]\nsql = "pages.sql"\npartition_by = "event_date"\n',
        "pages.sql": MODEL.format(
            location=lookup.format("string_value", "page_location"),
            session=lookup.format("int_value", "ga_session_id"),
            events="raw.ga4_events",
            dates="dt BETWEEN @begin AND @end",
        ),
        **{f"dbt/{name}": text for name, text in DBT_FILES.items()},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    project, day = Project(folder / "lakehaul.toml"), FIRST + timedelta(GA4_DAYS - 1)
    project.run()

    def restate() -> None:
        Project(folder / "raw.toml").reprocess("ga4", first=day, last=day)
        assert [line.partition for line in project.plan("pages") if line.action == "build"] == [str(day)]

    dbt: list[str | Path] = [python.with_name("dbt"), "run", "--vars", f"day: '{day}'"]
    measure(dbt, cwd=folder / "dbt", env=DBT_ENVIRONMENT, repeats=1)  # its first run builds every day
    ours = measure([*LAKEHAUL, "run", "pages"], cwd=folder, before=restate)
    theirs = measure(dbt, cwd=folder / "dbt", env=DBT_ENVIRONMENT)

    built = project.query("SELECT * FROM curated.pages ORDER BY 1, 2, 3 NULLS LAST").to_pylist()
    peer = subprocess.check_output([python, "-c", PEER_ROWS], cwd=folder / "dbt", text=True)
    assert peer.strip() == str([tuple(row.values()) for row in built]), "the two results differ"
    print_table(
        ("One-day refresh", "lakehaul", "dbt-duckdb", "Ratio"),
        [(f"{GA4_ROWS:,} events", ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x")],
    )


def main() -> None:
    nothing_stale()
    with tempfile.TemporaryDirectory() as folder:
        one_day(Path(folder))


if __name__ == "__main__":
    main()
