"""Running some of the stages in sql/ on DuckDB, over Arrow columns."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

import pyarrow as pa
from duckdb import DuckDBPyConnection, Statement

from lakehaul.packages.ga4.fast_path.arrays import Columns, columns_of, decoded, distinct, encoded
from lakehaul.packages.ga4.rules import Rules
from lakehaul.sql.syntax.tokens import tokenize
from lakehaul.sql.to_duckdb.translate import translate

_TRANSLATING = threading.Lock()
_FEW_ROWS = 10_000
"""With no more, the time goes in planning, which a relation does twice and a statement once."""


class Stages:
    """Consecutive stages, and the columns wanted of them. Stages without a window keep the rows' order."""

    def __init__(self, rules: Rules, names: str, columns: Iterable[str]) -> None:
        self._rules, self._names, self.columns = rules, names.split(), list(columns)
        self._statements: dict[tuple[DuckDBPyConnection, pa.Schema, bool], Statement] = {}

    @cached_property
    def _sql(self) -> str:
        return self._rules.stages(self._names, self.columns)

    @cached_property
    def words(self) -> frozenset[str]:
        """Among them are all the columns that the stages read."""
        with _TRANSLATING:
            return frozenset(token.text.strip("`") for token in tokenize(self._sql))

    def table(self, batches: Iterable[Columns], held: Callable[[pa.Array], pa.Array] = decoded) -> pa.Table:
        read = ({name: held(batch[name]) for name in batch if name in self.words} for batch in batches)
        return pa.Table.from_batches(map(pa.record_batch, read))

    def run(self, database: DuckDBPyConnection, given: pa.Table) -> pa.Table:
        given = given.select([name for name in given.column_names if name in self.words])
        is_few = len(given) <= _FEW_ROWS
        with _TRANSLATING:
            if (key := (database, given.schema, is_few)) not in self._statements:
                sql = translate(self._sql, database, {"given": given.schema}, built_in=True)
                sql = f"CREATE TEMPORARY TABLE found AS {sql}" if is_few else sql
                (self._statements[key],) = database.extract_statements(sql)
        with database.cursor() as cursor:
            cursor.register("given", given)
            if not is_few:
                return cursor.sql(self._statements[key]).to_arrow_table()
            cursor.execute(self._statements[key])
            return cursor.table("found").to_arrow_table()

    def look_up(
        self, database: DuckDBPyConnection, batches: Sequence[Columns], given: Sequence[Columns] | None = None
    ) -> None:
        """Add the wanted columns to each batch, running once for each different row of them, or of `given`."""
        table = self.table(given or batches, encoded)
        different, indices = distinct(table)
        nulls = cache(partial(pa.nulls, len(table)))
        found = columns_of(self.run(database, pa.table(different)))
        for column, values in found.items():
            values = encoded(values)
            empty = values.null_count == len(values)
            found[column] = nulls(values.type) if empty else values.take(indices)
        _deal(found, batches)


def gathered(batches: Iterable[Columns], rows: int) -> Iterator[list[Columns]]:
    """Lists of about so many rows, for one query to serve: planning it costs as much as thousands of rows."""
    group: list[Columns] = []
    for batch in batches:
        group.append(batch)
        del batch
        if sum(map(_length, group)) >= rows:
            yield group
            group = []
    if group:
        yield group


def _deal(columns: Columns, batches: Sequence[Columns]) -> None:
    start = 0
    for batch in batches:
        batch.update({name: values.slice(start, _length(batch)) for name, values in columns.items()})
        start += _length(batch)


def _length(batch: Columns) -> int:
    return len(batch["event_date"])
