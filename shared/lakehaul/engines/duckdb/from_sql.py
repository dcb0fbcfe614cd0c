"""Building a table from its SQL: compute the rows, write their files, and check them."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation

from lakehaul.core.concurrency import CORES, parallel_map
from lakehaul.core.fingerprints import digest
from lakehaul.core.partitions import Partition
from lakehaul.engines.duckdb import scans
from lakehaul.engines.duckdb.change import Change
from lakehaul.engines.duckdb.checks import after_commit, run_checks
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.engines.duckdb.result import BATCH_ROWS, Result, batches
from lakehaul.lake.formats import delta_types
from lakehaul.lake.formats.delta import FILE_ROWS
from lakehaul.sql.to_duckdb.values import quoted
from lakehaul.transform import validation
from lakehaul.transform.state import Job, Output

RESULT = "lakehaul_result"
SORT_FROM = 32
"""With this many partitions to write, sorting once costs less than filtering for each."""


def build(context: BuildContext, change: Change) -> None:
    table, result = context.job.table, Result(context)
    schema = change.schema = context.evolved(result.schema)
    context.connection.execute("SET preserve_insertion_order = false")
    # Checks on files would see as text what Delta has no type for.
    stored_as_is = delta_types.storable(result.schema) == delta_types.retyped(
        result.schema, lambda kind: kind
    )
    one_partition_each = len(result.parts) == len(context.job.reads) and not table.whole
    new: str | scans.Scan = RESULT
    if one_partition_each and (stored_as_is or not table.checks):
        outputs = _straight_to_files(context, change, result, schema)
        new = scans.of_files(context.previous, change.files, schema, list(filter(None, [table.partition_by])))
    else:
        outputs = _through_a_table(context, change, _as_one(context, result), schema, str(result.schema))
    details, change.warnings = run_checks(context, new, after_commit(context, change.files, schema))
    change.outputs = {p: replace(output, details=details.get(p, {})) for p, output in outputs.items()}


def _straight_to_files(
    context: BuildContext, change: Change, result: Result, schema: pa.Schema
) -> dict[Partition, Output]:
    """One partition is never held whole, which matters where the temporary folder is memory too."""
    outputs = {}

    def write(part: Job, rows: Relation) -> None:
        (partition,) = part.reads
        outputs[partition] = change.write(context, partition, schema, [batches(part, rows)], FILE_ROWS)

    result.each(write)
    return outputs


def _as_one(context: BuildContext, result: Result) -> Relation:
    """The rows of all the job's statements."""
    if len(result.parts) == 1:
        return result.first
    column = quoted(context.job.table.partition_by or "")
    names = {part.begin: f"{RESULT}_{number}" for number, part in enumerate(result.parts)}

    def keep(part: Job, rows: Relation) -> None:
        rows.create(names[part.begin])
        with context.connection.cursor() as cursor:
            for (day,) in cursor.sql(f"SELECT DISTINCT {column} FROM {names[part.begin]}").fetchall():
                validation.partition_of_row(part, day)

    result.each(keep)
    return context.connection.sql(" UNION ALL ".join(f"FROM {name}" for name in names.values()))


def _through_a_table(
    context: BuildContext, change: Change, relation: Relation, schema: pa.Schema, types: str
) -> dict[Partition, Output]:
    job, table, connection = context.job, context.job.table, context.connection
    column = quoted(table.partition_by) if table.partition_by else "NULL"
    if table.whole and job.begin:
        relation = relation.filter(f"{column} IS NULL OR {column} >= DATE '{job.begin}'")
    relation.create(RESULT)

    content = f"SUM(hash({', '.join(map(quoted, relation.columns))}))" if table.whole else "NULL"
    groups = connection.sql(f"SELECT {column}, COUNT(*), {content} FROM {RESULT} GROUP BY ALL").fetchall()
    counts, digests = {}, {}
    for day, rows, total in groups:
        counts[partition := validation.partition_of_row(job, day)] = rows
        if table.whole:
            digests[partition] = digest(rows, total, types)

    partitions = job.changed(digests) if table.whole and table.partition_by else list(job.reads)
    if table.whole and validation.is_reprocess(job):
        partitions = sorted({*partitions, *digests})
    connection.execute("SET preserve_insertion_order = true")
    if len(partitions) >= SORT_FROM:
        connection.execute(f"CREATE OR REPLACE TABLE {RESULT} AS FROM {RESULT} ORDER BY {column}")

    def read(partition: Partition) -> Iterator[pa.RecordBatch]:
        where = f"WHERE {column} = DATE '{partition}'" if table.partition_by else ""
        with connection.cursor() as cursor:
            yield from cursor.sql(f"FROM {RESULT} {where}").to_arrow_reader(BATCH_ROWS)

    def write(partition: Partition) -> Output:
        rows = counts.get(partition)
        output = change.write(context, partition, schema, [read(partition)], rows) if rows else Output()
        return replace(output, digest=digests.get(partition))

    return dict(zip(partitions, parallel_map(write, partitions, 4 * CORES), strict=True))
