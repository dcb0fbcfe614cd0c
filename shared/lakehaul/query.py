"""GoogleSQL over the lake, read-only: `raw.*`, `curated.*` and `control.*`, and snapshots as of a time."""

import itertools
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TypeVar

import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation

from lakehaul.catalog import Catalog
from lakehaul.config import Config
from lakehaul.config.base import nearest
from lakehaul.core.errors import ConfigError, GoneError
from lakehaul.core.names import TableName
from lakehaul.core.partitions import Window
from lakehaul.core.retry import retry
from lakehaul.engines.duckdb import scans
from lakehaul.engines.duckdb.session import open_session
from lakehaul.lake import Lake
from lakehaul.lake.audit_log import AuditRecord
from lakehaul.sql import parsing, substitution
from lakehaul.sql.quoting import identifier, literal
from lakehaul.sql.to_duckdb.values import quoted
from lakehaul.transform import snapshots, user_sql
from lakehaul.transform.graph import ModelGraph

T = TypeVar("T")
BATCH_ROWS = 65_536
Parameters = Mapping[str, substitution.Value]


def query(config: Config, lake: Lake, sql: str, parameters: Parameters | None = None) -> pa.Table:
    return stream(config, lake, sql, pa.RecordBatchReader.read_all, parameters)


def stream(
    config: Config,
    lake: Lake,
    sql: str,
    consume: Callable[[pa.RecordBatchReader], T],
    parameters: Parameters | None = None,
    held: Mapping[str, pa.Table] | None = None,
) -> T:
    """Hand the rows to `consume` as they come. It is called afresh if a publish removes a file under it.

    Tables in `held` are read from there, and not from the lake.
    """
    text, given = _plain(config, sql, parameters or {}), held or {}

    def attempt() -> T:
        graph = Catalog(config, lake).for_reading()
        with open_session(graph.stored, config.build.memory) as session:
            relation = session.sql(
                text, cache(lambda name: given[name] if name in given else _resolve(graph, name))
            )
            return consume(_distinctly_named(relation).to_arrow_reader(BATCH_ROWS))

    return retry(attempt, GoneError)


def _plain(config: Config, sql: str, parameters: Parameters) -> str:
    """As the user wrote it, lines and all, unless it reads a snapshot's current or past state."""
    values = {**config.vars, **{name.lower(): value for name, value in parameters.items()}}
    sql = user_sql.plain(config.model_copy(update={"vars": values}), sql)
    if not re.search(rf"(?i){snapshots.CURRENT}\b|\bSYSTEM[_ ]TIME\b", sql):
        return sql
    tree = parsing.parse(sql)
    rewritten = snapshots.rewrite(tree, config)
    return sql if rewritten is tree else rewritten.sql("bigquery", comments=False)


def as_of(
    config: Config,
    lake: Lake,
    name: str,
    at: datetime | str | None,
    consume: Callable[[pa.RecordBatchReader], T],
) -> T:
    """A snapshot's rows, by key. Without `at`, the current rows. A time without a zone is in UTC."""
    name = name.removeprefix("curated.")
    if (settings := config.snapshots.get(name)) is None:
        raise ConfigError(f"There is no snapshot {name!r}. {nearest(name, list(config.snapshots))}")
    condition = "valid_to IS NULL" if at is None else snapshots.valid_at(literal(_moment(at)))
    clauses = f"AS _history WHERE {condition} ORDER BY {', '.join(map(identifier, settings.key))}"

    def attempt() -> T:
        graph = Catalog(config, lake).for_reading()
        table = graph.tables[f"curated.{name}"]
        if not graph.state(table).partitions:
            raise ConfigError(f"{table.sql_name} has not been built yet. Run `lakehaul run`.")
        with graph.engine(table).read(table, clauses) as rows:
            return consume(rows)

    return retry(attempt, GoneError)


def _moment(at: datetime | str) -> datetime:
    try:
        moment = datetime.fromisoformat(at.strip().removesuffix(" UTC")) if isinstance(at, str) else at
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{at!r} is not a time. Write it as 2026-03-01, or 2026-03-01T14:30+01:00."
        ) from None


def _distinctly_named(relation: Relation) -> Relation:
    """A repeated name gets a number, as in BigQuery's console. A JSON object would keep only the last."""
    given, names = {name.lower() for name in relation.columns}, dict[str, str]()
    if len(given) == len(relation.columns):
        return relation
    for name in relation.columns:
        if name.lower() in names:
            numbered = (f"{name}_{number}" for number in itertools.count(1))
            name = next(other for other in numbered if other.lower() not in given | names.keys())
        names[name.lower()] = name
    return relation.project(", ".join(f"#{n} AS {quoted(name)}" for n, name in enumerate(names.values(), 1)))


def _resolve(graph: ModelGraph, name: str) -> scans.Scan | pa.Table:
    stored, wanted = graph.stored, TableName.parse(name)
    if name == "control.load_audit":
        return _load_audit(graph.lake)
    if name == "control.partitions":
        from lakehaul.maintenance import partitions

        return partitions.table(graph.config, graph.lake)
    if raw := stored.raw(name):
        return scans.of_raw(graph.lake.store, *raw, Window())
    if wanted.layer == "curated" and wanted.name in stored.paths:
        if not stored.delta(name).exists:
            raise ConfigError(f"{name} has not been built yet. Run `lakehaul run`.")
        return scans.of_delta(stored.delta(name), Window())
    if name in graph.tables:
        there = f"{graph.config.build.dataset}.{wanted.name}"
        raise ConfigError(f"{name} is in BigQuery. Query it there, as {there}.")
    internal = {table.name for table in graph.tables.values() if table.internal}
    known = [*stored.raw_names(), *(f"curated.{table}" for table in stored.paths if table not in internal)]
    raise ConfigError(
        f"There is no table {name}. {nearest(name, [*known, 'control.load_audit', 'control.partitions'])}"
    )


def _load_audit(lake: Lake) -> pa.Table:
    """The types are declared so that a column has the same one in an empty lake."""
    counts = pa.struct(dict.fromkeys(("batch", "rows_to_load", "rows_loaded"), pa.int64()))
    moment = pa.timestamp("us", "UTC")
    special = {"started_at": moment, "finished_at": moment, "batch_counts": pa.list_(counts)}
    schema = pa.schema(
        (name, special.get(name) or (pa.int64() if field.annotation in (int, int | None) else pa.string()))
        for name, field in AuditRecord.model_fields.items()
    )
    return pa.Table.from_pylist([attempt.model_dump() for attempt in lake.attempts.all()], schema)
