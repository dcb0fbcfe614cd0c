"""What one job on DuckDB has written, and has yet to commit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lakehaul.core.partitions import Partition
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.engines.duckdb.memory import shares
from lakehaul.lake.formats.delta_files import File
from lakehaul.transform.state import Output, Warnings


@dataclass
class Change:
    schema: pa.Schema | None = None
    files: list[File] = field(default_factory=list)
    outputs: dict[Partition, Output | None] = field(default_factory=dict)
    """The partitions that `files` replace. None for one that stays as it is."""
    warnings: Warnings = field(default_factory=dict)

    def write(
        self,
        context: BuildContext,
        partition: Partition,
        schema: pa.Schema,
        streams: Sequence[Iterable[pa.RecordBatch]],
        rows: int | None,
        *,
        sized: bool = False,
    ) -> Output:
        column, day = context.job.table.partition_by, partition.day
        files = context.previous.write(
            schema,
            streams,
            partition=(column, day) if column and day else None,
            expected_rows=rows,
            memory=shares(context.memory).arrow,
            sized=sized,
        )
        self.files += files
        return Output(sum(file.rows for file in files), sum(file.size for file in files))
