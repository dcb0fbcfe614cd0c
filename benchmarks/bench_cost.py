"""The bytes behind the monthly cost in docs/deploy.md: one build of the GA4 tables after a year of history.

Nothing is timed. Each table's own SQL says which columns it reads, a generated day says how large they are, and
the BigQuery engine's own list of statements says what is billed. A build follows one restated day, which
changes two days of events. As in `bench_keyed`, returning users come from every earlier day.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import bench_keyed, ga4_history
from benchmarks.harness import print_table
from lakehaul import Project
from lakehaul.engines.bigquery.keyed import bill
from lakehaul.engines.duckdb.narrowing import needed
from lakehaul.lake import parquet
from lakehaul.lake.formats.delta import DeltaTable
from lakehaul.sql.scopes import Query
from lakehaul.transform import keyed
from lakehaul.transform.models import Model

DAYS, CHANGED_DAYS = 365, 2
EVENTS = bench_keyed.SESSIONS_A_DAY * ga4_history.EVENTS_A_SESSION
RAW_BYTES = 1_400 * EVENTS
"""A day of a real export, as BigQuery counts it."""
BY_PERSON = {"user_pseudo_id", "device_key", "person_id"}
REWRITTEN = {"curated.ga4_users", "curated.ga4_identities", "curated.ga4_journeys", "curated.ga4_attribution"}
"""A returning user changes a row on their first day, so these have changes on every day."""
INDEX_BYTES, INDEX_LOOKUP_BYTES = 20, 12


class Size(NamedTuple):
    """Of one day."""

    rows: int
    logical: int
    parquet: int


@cache
def project() -> Project:
    return Project(bench_keyed.backfilled(10) / "lakehaul.toml")


def logical_bytes(values: pa.Array) -> int:
    if pa.types.is_struct(values.type):
        return sum(map(logical_bytes, values.flatten()))
    if pa.types.is_list(values.type):
        return logical_bytes(values.flatten())
    count: int = len(values) - values.null_count
    if pa.types.is_string(values.type):
        return 2 * count + int(pc.sum(pc.binary_length(values)).as_py() or 0)
    return count if pa.types.is_boolean(values.type) else 8 * count


def size(name: str, read_by: str | None = None, *, whole_structs: bool = False) -> Size:
    """Of a table, or of the columns of it that a query names."""
    table = DeltaTable.open(project().lake.store, name.removeprefix("curated."))
    schema = table.schema
    if read_by:
        fields = {f.name: f for place in Query(read_by).tables[name] for f in needed(place, table.schema)}
        schema = pa.schema(table.schema.field(n) if whole_structs else f for n, f in fields.items())
    files = [file for file in table.files if file.day == ga4_history.LAST_DAY]
    logical = sum(logical_bytes(column) for batch in table.read(files, schema) for column in batch.columns)
    footers = [parquet.footer(table.store, table.key(file.path), file.size) for file in files]
    groups = (footer.row_group(n) for footer in footers for n in range(footer.num_row_groups))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    stored = sum(c.total_compressed_size for c in chunks if c.path_in_schema.split(".")[0] in schema.names)
    return Size(sum(file.rows for file in files), logical, stored)


def changed_days(name: str) -> int:
    return DAYS if name in REWRITTEN else CHANGED_DAYS


def by_dates(table: Model) -> tuple[list[float], float]:
    """BigQuery's statements, and the bytes that DuckDB fetches."""
    own = size(table.sql_name)
    if table.inputs[0].name.startswith("raw."):  # it reads the day before too, and again to reconcile
        statements: list[float] = [(CHANGED_DAYS + 1) * RAW_BYTES] * 2
        return [*statements, CHANGED_DAYS * own.logical], (CHANGED_DAYS + 1) * own.parquet
    read = [size(source.name, table.text) for source in table.inputs]
    statements = [CHANGED_DAYS * sum(s.logical for s in read), CHANGED_DAYS * own.logical]
    return statements, CHANGED_DAYS * sum(s.parquet for s in read)


def by_key(table: Model) -> tuple[list[float], float]:
    own, proof = size(table.sql_name), keyed.proof(table)
    assert proof
    reached = DAYS if proof.columns[0] in BY_PERSON else CHANGED_DAYS
    read = {name: size(name, table.text, whole_structs=True) for name in proof.keys}
    inputs = [
        bill.Touched(s.logical * DAYS, s.rows * DAYS, changed_days(name) / DAYS, reached / DAYS)
        for name, s in read.items()
    ]
    rewritten = changed_days(table.sql_name)
    result = bill.Touched(own.logical * DAYS, own.rows * DAYS, rewritten / DAYS, reached / DAYS)
    checked = [DAYS * size(table.sql_name, check.sql).logical * 2 for check in table.checks[1:]]
    fetched = sum(reached * s.parquet + DAYS * s.rows * INDEX_LOOKUP_BYTES for s in read.values())
    fetched += DAYS * own.rows * INDEX_BYTES + rewritten * own.parquet
    return [*bill.statements(inputs, result, CHANGED_DAYS * own.logical), *checked], fetched


def figures() -> Iterator[tuple[str, list[float]]]:
    for table in project().catalog.derived.graph().tables.values():
        statements, fetched = by_key(table) if table.keyed else by_dates(table)
        own = size(table.sql_name)
        entries = own.rows + sum(size(source.name).rows for source in table.inputs) if table.keyed else 0
        written = changed_days(table.sql_name) * (
            own.parquet + (own.rows * INDEX_BYTES if table.keyed else 0)
        )
        in_bigquery = DAYS * (own.logical + entries * bill.ENTRY_BYTES)
        in_lake = DAYS * (own.parquet + entries * INDEX_BYTES)
        yield table.name, [sum(statements), max(statements), in_bigquery, fetched, written, in_lake]


def main() -> None:
    rows = dict(figures())
    columns = list(zip(*rows.values(), strict=True))
    rows["All"] = [max(column) if number == 1 else sum(column) for number, column in enumerate(columns)]
    headers = ("Billed", "Largest statement", "In BigQuery", "Read from the lake", "Written", "In the lake")
    print_table(
        ("GiB at 1M events a day", *headers),
        (
            (name, *(f"{value * 1e6 / EVENTS / 2**30:.2f}" for value in values))
            for name, values in rows.items()
        ),
    )
