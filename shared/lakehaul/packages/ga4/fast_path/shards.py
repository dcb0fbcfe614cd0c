"""Reading a raw day of events in the current schema, with the position of each row in the day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from lakehaul.core import nested
from lakehaul.core.concurrency import CORES, parallel_map
from lakehaul.core.errors import EXAMPLES
from lakehaul.lake import dictionaries, parquet, raw, schemas
from lakehaul.lake.layout import RawTable
from lakehaul.lake.store import Store
from lakehaul.lake.versions import Version
from lakehaul.packages.ga4.fast_path.arrays import Numbers
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.transform.engine import DataError

ROWS_PER_SHARE = 50_000
"""Fewer rows than this are not worth a core of their own."""
_SMALL_BATCH = 2000


class _RowGroup(NamedTuple):
    file: tuple[str, int]
    number: int
    start: int
    rows: int


@dataclass(frozen=True)
class Shard:
    """A day's row groups, or some of them."""

    store: Store
    groups: Sequence[_RowGroup] = ()

    @classmethod
    def of(cls, store: Store, table: RawTable, version: Version | None) -> Self:
        if version is None:
            return cls(store)
        files = list(zip(raw.file_keys(table, version), (file.size for file in version.files), strict=True))
        groups, start = [], 0
        for file, footer in zip(
            files, parallel_map(lambda file: parquet.footer(store, *file), files), strict=True
        ):
            for number in range(footer.num_row_groups):
                groups.append(_RowGroup(file, number, start, footer.row_group(number).num_rows))
                start += groups[-1].rows
        return cls(store, groups)

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def shares(self, at_most: int = CORES) -> list[Self]:
        """Parts of about the same size, in order, one for each core that is worth using."""
        count = min(CORES, at_most, self.rows // ROWS_PER_SHARE + 1)
        ends = np.cumsum([group.rows for group in self.groups], dtype=np.int64)
        middles = ends - [group.rows / 2 for group in self.groups]
        cuts = [0, *np.searchsorted(middles, np.arange(1, count) * self.rows / count), len(self.groups)]
        return [replace(self, groups=self.groups[a:b]) for a, b in pairwise(cuts)]

    def holding(self, positions: Numbers) -> Self:
        """The row groups that hold any of these rows."""
        return replace(self, groups=[g for g in self.groups if within(positions, g.start, g.rows)])

    def read(self, schema: pa.Schema, *, encoded: bool = False) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Batches, each with the position of its first row. With no rows there is one, which shows the types.

        If `encoded`, text that repeats comes as dictionaries, and most of it is never spelt out.
        """
        if not self.rows:
            yield 0, pa.RecordBatch.from_pylist([], schema)
        start, held = 0, list[pa.RecordBatch]()
        for position, batch in self._batches(schema, encoded=encoded):
            if held and (position != start + sum(map(len, held)) or batch.schema != held[0].schema):
                yield start, _joined(held)
                held = []
            start, held = start if held else position, [*held, batch]
            del batch
            if sum(map(len, held)) >= _SMALL_BATCH:
                yield start, _joined(held)
                held = []
        if held:
            yield start, _joined(held)

    def _batches(self, schema: pa.Schema, *, encoded: bool) -> Iterator[tuple[int, pa.RecordBatch]]:
        columns = [path for field in schema for path in _paths(field)]
        # Neighbouring row groups are read in one go.
        for (file, _), run in groupby(enumerate(self.groups), lambda at: (at[1].file, at[1].number - at[0])):
            groups = [group for _, group in run]
            position = groups[0].start
            numbers = [group.number for group in groups]
            for batch in parquet.read(
                self.store, *file, columns=columns, row_groups=numbers, encoded=encoded
            ):
                try:
                    yield position, schemas.conform(batch, dictionaries.like(schema, batch.schema))
                except pa.ArrowException as error:
                    raise DataError(
                        f"A column of {self.store.url(file[0])} does not have the type that GA4 exports. "
                        f"Export the day again, unchanged.{EXAMPLES}{error}"
                    ) from error
                position += len(batch)
                del batch


def within(positions: Numbers, start: int, rows: int) -> range:
    """Which of these ascending positions lie in a run of rows."""
    return range(*np.searchsorted(positions, [start, start + rows]))


def _paths(field: pa.Field) -> list[str]:
    """What to read for a column, which may have just some of its fields."""
    if field.type == EVENTS.field(field.name).type:
        return [field.name]
    return [node.path for node in nested.walk([field]) if not nested.children(node.field.type)]


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
