"""One job on DuckDB, up to its commit: compute the rows, check them, and write their files."""

from dataclasses import replace

from lakehaul.core.concurrency import WORKERS, parallel_map
from lakehaul.engines.duckdb import snapshots
from lakehaul.engines.duckdb.change import Change
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.engines.duckdb.session import open_session
from lakehaul.lake.formats import delta_types
from lakehaul.lake.formats.delta import DeltaTable
from lakehaul.transform.models import Streams
from lakehaul.transform.staleness import each_partition
from lakehaul.transform.state import Job
from lakehaul.transform.stored import StoredTables

SMALL_ROWS = 200_000
"""Partitions that read no more are built side by side. A larger one keeps the cores busy, and needs the memory."""


def build(job: Job, stored: StoredTables, previous: DeltaTable, memory: int) -> Change:
    change = Change()
    build_partition = snapshots.record if job.table.key else job.table.embedded
    try:
        with open_session(stored, memory, built_in=job.table.source is not None) as session:
            if build_partition:
                parts = [
                    BuildContext(part, previous, memory, stored, session) for part in each_partition(job)
                ]
                small = all(part.raw_rows <= SMALL_ROWS for part in parts)
                workers = WORKERS if small else 1
                parallel_map(lambda part: _from_streams(part, build_partition(part), change), parts, workers)
            else:
                from lakehaul.engines.duckdb import from_sql

                from_sql.build(BuildContext(job, previous, memory, stored, session), change)
    except Exception:
        previous.discard(change.files)
        raise
    change.schema = change.schema and delta_types.described(change.schema, job.table.columns)
    return change


def _from_streams(context: BuildContext, made: Streams | None, change: Change) -> None:
    (partition,) = context.job.reads
    if made is None:
        change.outputs[partition] = None
        return
    schema = change.schema = context.evolved(made.schema, change.schema)
    output = change.write(context, partition, schema, made.streams, made.expected_rows, sized=made.sized)
    change.outputs[partition] = replace(output, details=made.details)
