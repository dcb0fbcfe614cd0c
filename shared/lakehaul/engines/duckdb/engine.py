"""The default engine: DuckDB computes, and Delta tables hold the rows. Only a build imports DuckDB."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lakehaul.core.concurrency import CORES, parallel_map
from lakehaul.core.errors import LakehaulError
from lakehaul.core.ids import IdColumns
from lakehaul.core.partitions import WHOLE, Partition, Window
from lakehaul.core.results import ColumnInfo, Erasure, Problem
from lakehaul.engines.duckdb import retired
from lakehaul.engines.duckdb.keyed import KEY_INDEX, KEY_PROGRESS
from lakehaul.engines.schema_policy import Column, flattened
from lakehaul.lake.catalog import Retired
from lakehaul.lake.checks import Messages, WrittenFile
from lakehaul.lake.copying import copy_table
from lakehaul.lake.formats.delta import ConflictError, DeltaTable
from lakehaul.lake.formats.delta_files import File
from lakehaul.lake.suppression import Suppression, without
from lakehaul.transform.engine import Commit, Described, Preview
from lakehaul.transform.models import Check, Model
from lakehaul.transform.state import InputVersions, Job, ModelState, Output, PartitionState, new_token
from lakehaul.transform.stored import StoredTables

if TYPE_CHECKING:
    import pyarrow as pa

    from lakehaul.engines.duckdb.context import BuildContext
    from lakehaul.transform.checks import Rows

_MESSAGES = Messages(missing="{name} is missing", wrong_size="{name} has {found:,} bytes, not {size:,}")


def partition_of(file: File) -> Partition:
    return Partition.of_day(file.day) if file.day else WHOLE


def _drop_index(table: DeltaTable) -> None:
    """Without it, a keyed table's next build takes every key to have changed."""
    table.store.clear(table.key(KEY_INDEX))


class DuckDbEngine:
    def __init__(self, stored: StoredTables, memory: int) -> None:
        self._stored, self._memory = stored, memory
        self._tokens: dict[str, str] = {}
        self._matches: dict[tuple[str, int], int] = {}
        self._planned: dict[str, pa.Schema] = {}

    def state(self, table: Model) -> ModelState:
        delta = self._stored.delta(table.name, afresh=True)
        try:
            state = ModelState.model_validate_json(delta.state or b"") if delta.exists else ModelState()
        except ValueError:
            state = ModelState()
        if delta.exists and not state.token:
            raise LakehaulError(
                f"{delta.url} holds a Delta table that was not built as {table.sql_name}. Move it, or set `path`."
            )
        self._tokens[table.name] = state.token
        return state

    def versions(self, table: Model, name: str) -> InputVersions | None:
        return None

    def preview(self, job: Job) -> Preview:
        dates = f"-- @begin = {job.begin}, @end = {job.end}\n" if job.table.by_dates else ""
        return Preview(dates + job.table.text)

    def build(self, job: Job) -> Commit:
        from lakehaul.engines.duckdb.build import build

        previous = self._planned_from(job.table, job.state)
        if job.table.keyed:
            from lakehaul.engines.duckdb.keyed import build as keyed

            if step := keyed.step(job, self._stored, previous, self._memory):
                return Commit(self._keep(job.table, step.table, step.state), unfinished=step.unfinished)
        change = build(job, self._stored, previous, self._memory)
        state = job.after(change.outputs, change.warnings)
        replaced = [f for f in previous.files if change.outputs.get(partition_of(f)) is not None]
        committed = previous.commit(
            state.encode(),
            add=change.files,
            remove=replaced,
            schema=change.schema,
            partition_by=job.table.partition_by,
            description=job.table.description,
        )
        if job.table.keyed or job.state.keys:
            _drop_index(committed)
        return Commit(self._keep(job.table, committed, state))

    def describe(self, job: Job, arriving: Mapping[str, "pa.Schema"]) -> Described | None:
        from lakehaul.engines.duckdb.describing import describe

        with self._context(job) as context:
            return describe(context, self._planned, arriving)

    @contextmanager
    def rows(self, job: Job) -> Iterator["pa.RecordBatchReader"]:
        from lakehaul.engines.duckdb.result import Result

        with self._context(job) as context:
            yield Result(context).reader()

    def find(self, job: Job, check: Check) -> "Rows":
        from lakehaul.engines.duckdb.checks import Finder

        with self._context(job) as context:
            return Finder(context).find(check, context.resolve(job.table.sql_name))

    def swap(self, table: Model, state: ModelState, side: Model, side_state: ModelState) -> Commit:
        previous, new = self._planned_from(table, state), self._planned_from(side, side_state)
        after = side_state.replace(token=new_token(), keys=None)
        committed = previous.commit(
            after.encode(),
            add=parallel_map(partial(previous.adopt, new), new.files),
            remove=previous.files,
            schema=new.schema,
            partition_by=new.partition_by,
            description=table.description,
        )
        _drop_index(committed)
        return Commit(self._keep(table, committed, after))

    @contextmanager
    def read(self, table: Model, clauses: str) -> Iterator["pa.RecordBatchReader"]:
        from lakehaul.engines.duckdb import scans, session

        scan = scans.of_delta(self._stored.delta(table.name), Window())
        with session.open_session(self._stored, self._memory) as opened:
            yield opened.sql(f"SELECT * FROM curated.rows_read {clauses}", lambda _: scan).to_arrow_reader(
                65_536
            )

    def expire(self, table: Model, state: ModelState, partitions: list[Partition]) -> ModelState:
        previous, after, gone = self._planned_from(table, state), state.without(partitions), set(partitions)
        files = [file for file in previous.files if partition_of(file) in gone]
        committed = previous.commit(after.encode(), remove=files)
        return self._keep(table, committed, after)

    def retire(self, table: Model, partitions: list[Partition], copy: Retired) -> None:
        retired.copy_aside(self._stored.lake.store, self._stored.delta(table.name), partitions, copy)

    def restore(
        self, table: Model, state: ModelState, partitions: Mapping[Partition, PartitionState], copy: Retired
    ) -> ModelState:
        previous, store = self._planned_from(table, state), self._stored.lake.store
        files = {partition: retired.write_back(store, previous, partition, copy) for partition in partitions}
        after = state.restored(
            {
                p: built.replace(rows=sum(f.rows for f in files[p]), bytes=sum(f.size for f in files[p]))
                for p, built in partitions.items()
            }
        )
        added = [file for written in files.values() for file in written]
        return self._keep(table, previous.commit(after.encode(), add=added), after)

    def discard(self, copy: Retired) -> None:
        self._stored.lake.store.clear(copy.folder)

    def columns(self, table: Model) -> list[ColumnInfo]:
        return list(flattened(map(Column.of_arrow, self._stored.delta(table.name).schema)))

    def copy(self, table: Model, target: Model) -> None:
        new = DeltaTable.open(self._stored.lake.store, target.name, target.settings.path)
        copy_table(self._stored.delta(table.name, afresh=True), new)

    def erase(self, table: Model, suppression: Suppression, ids: IdColumns, *, dry_run: bool) -> Erasure:
        import pyarrow as pa

        state, delta = self.state(table), self._stored.delta(table.name)
        tops = {column.partition(".")[0].lower() for columns in ids.values() for column in columns}
        searched = pa.schema(field for field in delta.schema if field.name.lower() in tops)
        matches = partial(suppression.matches, columns=ids)

        def count(file: File) -> int:
            if (key := (file.path, suppression.revision)) not in self._matches:  # files never change
                masks = map(matches, delta.read([file], searched))
                self._matches[key] = sum(mask.true_count for mask in masks if mask is not None)
            return self._matches[key]

        def rewrite(file: File) -> list[File]:
            kept = (without(batch, matches) for batch in delta.read([file]))
            partition = (delta.partition_by, file.day) if delta.partition_by and file.day else None
            return delta.write(delta.schema, [kept], partition=partition)

        files = delta.files if searched else []
        found = {
            file.path: rows
            for file, rows in zip(files, parallel_map(count, files, 4 * CORES), strict=True)
            if rows
        }
        if found and not dry_run:
            holding = [file for file in files if file.path in found]
            added = [new for written in parallel_map(rewrite, holding, CORES) for new in written]
            outputs = dict.fromkeys(map(partition_of, holding), Output())
            for file in [*added, *(file for file in files if file.path not in found)]:
                if output := outputs.get(partition := partition_of(file)):
                    outputs[partition] = replace(
                        output, rows=output.rows + file.rows, bytes=output.bytes + file.size
                    )
            state = state.rewritten(outputs)
            delta = delta.commit(state.encode(), add=added, remove=holding)
        if not dry_run:
            self._keep(table, delta.purge(), state)
            if found or delta.store.head(delta.key(KEY_PROGRESS)):
                _drop_index(delta)
        return Erasure(table=table.sql_name, rows=sum(found.values()), files=len(found))

    def drop(self, table: Model) -> None:
        delta = self._stored.delta(table.name, afresh=True)
        if delta.exists and delta.token is None:
            raise LakehaulError(f"{delta.url} was not written by lakehaul, so it is left alone.")
        _drop_index(delta)
        delta.drop()

    def verify(self, table: Model, *, deep: bool = False) -> list[Problem]:
        state, delta = self.state(table), self._stored.delta(table.name)
        sizes = {entry.key: entry.size for entry in delta.store.list(delta.key(""))} if delta.exists else {}

        def damage(file: File) -> str | None:
            written = WrittenFile(delta.store, delta.key(file.path), file.size, file.rows, file.checksum)
            return written.damage(sizes.get(written.key), "pages" if deep else "size", _MESSAGES, file.path)

        damages = zip(delta.files, parallel_map(damage, delta.files, CORES if deep else 1), strict=True)
        problems = [(partition_of(file), found.rstrip(".")) for file, found in damages if found]
        rows = Counter[Partition]()
        for file in delta.files:
            rows[partition_of(file)] += file.rows
        for partition in sorted(rows.keys() | state.partitions.keys()):
            built = state.partitions.get(partition)
            if rows[partition] != (expected := built.rows if built else 0):
                problems.append(
                    (partition, f"the table has {rows[partition]:,} rows, and {expected:,} were built")
                )
        fix = (
            "Restore it from a backup, since a history cannot be built again" if table.key else "Reprocess it"
        )
        return [Problem(table=table.sql_name, partition=p, problem=f"{what}. {fix}.") for p, what in problems]

    def finish(self, tables: Sequence[Model], changed: Sequence[Model]) -> None:
        """Each commit has done all there is to do."""

    @contextmanager
    def _context(self, job: Job) -> Iterator["BuildContext"]:
        from lakehaul.engines.duckdb.context import BuildContext
        from lakehaul.engines.duckdb.session import open_session

        with open_session(self._stored, self._memory, built_in=job.table.source is not None) as session:
            yield BuildContext(job, self._stored.delta(job.table.name), self._memory, self._stored, session)

    def _planned_from(self, table: Model, state: ModelState) -> DeltaTable:
        if self._tokens.get(table.name) != state.token and self.state(table).token != state.token:
            raise ConflictError(f"{table.sql_name} was changed by another run.")
        return self._stored.delta(table.name)

    def _keep(self, table: Model, delta: DeltaTable, state: ModelState) -> ModelState:
        self._stored.keep(table.name, delta)
        self._tokens[table.name] = state.token
        return state
