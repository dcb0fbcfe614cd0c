"""One step of a keyed table: find the units that changed, recompute a batch of them, and commit after the last.

A day's change takes one step. A backfill takes many, oldest input first, each within `build.memory`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import duckdb
import pyarrow as pa

from lakehaul.core.concurrency import WORKERS, parallel_map
from lakehaul.core.fingerprints import digest
from lakehaul.core.partitions import WHOLE, Partition
from lakehaul.engines.duckdb import scans
from lakehaul.engines.duckdb.checks import Checked, run_checks
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.engines.duckdb.keyed import KEY_PROGRESS, hashing
from lakehaul.engines.duckdb.keyed.batches import Batch, next_batch
from lakehaul.engines.duckdb.keyed.index import KeyIndex
from lakehaul.engines.duckdb.keyed.inputs import BATCH_ROWS, KeyedInput
from lakehaul.engines.duckdb.keyed.merge import Merge, index_name
from lakehaul.engines.duckdb.keyed.progress import Progress
from lakehaul.engines.duckdb.memory import OutOfMemoryError, release, shares
from lakehaul.engines.duckdb.result import check_partition_column
from lakehaul.engines.duckdb.session import open_session
from lakehaul.lake.formats import delta_types
from lakehaul.lake.formats.delta import DeltaTable
from lakehaul.lake.formats.delta_files import File
from lakehaul.sql.incremental.key_safety import Proof
from lakehaul.sql.scopes import Query
from lakehaul.sql.to_duckdb.values import quoted
from lakehaul.transform import keyed, validation
from lakehaul.transform.models import unique
from lakehaul.transform.state import Job, ModelState, Output
from lakehaul.transform.stored import StoredTables

SCAN_ROWS = 20_000_000
"""A step indexes no further part of an input once it has indexed this many rows."""
MOST_STEP_ROWS = 1_250_000
"""However narrow the rows. DuckDB's joins and windows take several times their size."""
_FIRST_ROW_BYTES = 1024
"""Until a step has shown how much Arrow an input row and its share of the result take."""


class Step(NamedTuple):
    table: DeltaTable
    state: ModelState
    unfinished: bool = False


class _NotByKeyError(Exception):
    """The proof cannot know the inputs' columns, and they turn out not to bear it out."""


def step(job: Job, stored: StoredTables, previous: DeltaTable, memory: int) -> Step | None:
    """None if the table has to be built whole."""
    if (proof := keyed.proof(job.table)) is None:
        return None
    build = None
    release()
    try:
        with open_session(stored, memory, built_in=job.table.source is not None) as session:
            build = _Build(BuildContext(job, previous, memory, stored, session), proof)
            return build.step()
    except _NotByKeyError:
        return None
    except OutOfMemoryError:
        if build is None or build.batch is None:
            raise
        # A single unit that outgrows Arrow's share may still fit in DuckDB's, which can spill.
        return build.halve(build.batch) if min(len(build.batch.units), build.batch.rows) > 1 else None


class _Build:
    def __init__(self, context: BuildContext, proof: Proof) -> None:
        self._context, self._job, self._table, self._proof = context, context.job, context.previous, proof
        query = Query(self._job.table.text)
        try:
            self._inputs = {name: KeyedInput(context, query, name, keys) for name, keys in proof.keys.items()}
        except duckdb.BinderException:
            raise _NotByKeyError from None
        self._parts = {name: source.parts() for name, source in self._inputs.items()}
        self._basis = keyed.basis(self._job, proof, [source.layout for source in self._inputs.values()])
        self._layout = digest(hashing.probe(context.connection), proof.columns)
        self._index = KeyIndex(self._table)
        share = shares(context.memory, can_split=True)
        context.connection.execute(f"SET memory_limit = '{share.duckdb}B'")
        context.connection.execute(f"SET max_temp_directory_size = '{share.spill}B'")
        self._room = share.arrow
        self._progress = self._resumed() or self._begun() or self._anew()
        self.batch: Batch | None = None
        """While one is being recomputed."""

    def step(self) -> Step:
        progress = self._progress
        if not self._scan():
            return self._pause()
        upcoming = progress.upcoming(self._index)
        if not upcoming and not progress.is_anew:
            return self._commit(self._table.schema, [])
        indexes = [name for source in self._inputs.values() for name in source.files]
        self.batch = batch = next_batch(self._index, indexes, upcoming, progress.step_rows)
        # Taking a day's rows from a table in chunks would first join them all, for every day again.
        new = self._recompute(batch).combine_chunks()
        if not progress.is_anew and not new.schema.equals(delta_types.storable(self._table.schema)):
            self._progress = self._anew()
            return self._pause()
        merge = Merge(self._context, self._index, self._layout, self._proof.columns, new)
        try:
            files = progress.files(self._table)
            replaced = merge.run(files, batch.units)
            if merge.added:
                after = [*(file for file in files if file not in replaced), *merge.added]
                progress.may_repeat_keys |= self._repeats_keys(new, after)
        except Exception:
            self._table.discard(merge.added)
            raise
        self.batch = None
        progress.added += merge.added
        progress.removed |= {file.path for file in replaced}
        progress.finish_batch(self._index, upcoming, batch.units)
        return self._pause() if progress.pending else self._commit(new.schema, merge.added)

    def halve(self, batch: Batch) -> Step:
        """After it has run out of memory."""
        self._progress.step_rows = self._progress.most_rows = batch.rows // 2
        return self._pause()

    def _pause(self) -> Step:
        self._progress.save(self._table)
        return Step(self._table, self._job.state, unfinished=True)

    def _anew(self) -> Progress:
        rows = min(MOST_STEP_ROWS, max(1, self._room // _FIRST_ROW_BYTES))
        return Progress(
            follows=self._job.state.token,
            keys=keyed.started(self._basis),
            begin=self._job.begin,
            is_anew=True,
            step_rows=rows,
            most_rows=MOST_STEP_ROWS,
        )

    def _begun(self) -> Progress | None:
        """From the table as it is, if its index still holds."""
        keys = self._job.state.keys
        progress = self._anew().model_copy(update={"keys": keys, "is_anew": False})
        return (
            progress
            if keyed.still_holds(keys, self._job, self._basis) and self._has_index(progress)
            else None
        )

    def _resumed(self) -> Progress | None:
        progress = Progress.read(self._table) if KEY_PROGRESS.rpartition("/")[2] in self._index else None
        if progress is None or progress.follows != self._job.state.token:
            return None
        # Rows that `keep_days` left out of the table do not concern a build that keeps none of it.
        job = replace(self._job, state=ModelState()) if progress.is_anew else self._job
        if not keyed.still_holds(progress.keys, job, self._basis) or progress.begin != self._job.begin:
            return None
        stored = {entry.key for entry in self._table.store.list(self._table.key(""))}
        is_whole = all(self._table.key(file.path) in stored for file in progress.files(self._table))
        return progress if is_whole and self._has_index(progress) else None

    def _has_index(self, progress: Progress) -> bool:
        return all(name in self._index for name in self._index_names(progress))

    def _index_names(self, progress: Progress) -> Iterator[str]:
        yield from (pending.name for pending in progress.pending)
        yield from progress.done if progress.pending else ()
        yield from (index_name(self._layout, file) for file in progress.files(self._table))
        for parts in progress.keys.indexed.values():
            yield from " ".join(parts.values()).split()

    def _scan(self) -> bool:
        """Index the input files that are new, and note the units that differ. Whether all are done."""
        progress, changed = self._progress, keyed.changed_parts(self._progress.keys, self._parts)
        rows, distrusts = list[int](), progress.is_anew and self._job.distrusts_before is not None

        def index(change: tuple[str, str]) -> tuple[set[str], set[str]] | None:
            """The part's files that have gone and come, unless the step has indexed enough."""
            if sum(rows) >= SCAN_ROWS:
                return None
            part, name = change
            old = set(progress.keys.indexed.get(name, {}).get(part, "").split())
            new = set(self._parts[name].get(part, "").split())
            # An index that is already there is trusted only while nobody has asked for a rebuild.
            for file in (file for file in new - old if distrusts or file not in self._index):
                self._index.write(file, entries := self._inputs[name].entries(file))
                rows.append(int(entries.rows.sum()))
            return old - new, new - old

        indexed = parallel_map(index, changed, WORKERS)
        for gone, come in filter(None, indexed):
            for units in self._index.differing(gone, come):
                progress.add_pending(self._index, units)
        progress.keys = keyed.indexed(progress.keys, self._parts, list(compress(changed, indexed)))
        return all(indexed)

    def _recompute(self, batch: Batch) -> pa.Table:
        """The batch's rows, as they are stored."""
        with self._context.session.fork() as session:  # which holds the batch's input until it ends
            new = self._query(replace(self._context, session=session), batch)
        release()
        return new

    def _query(self, context: BuildContext, batch: Batch) -> pa.Table:
        table, used = self._job.table, 0

        def held(batches: Iterable[pa.RecordBatch], schema: pa.Schema | None = None) -> pa.Table:
            nonlocal used
            kept = []
            for rows in batches:
                if (used := used + rows.nbytes) > self._room:
                    raise OutOfMemoryError
                kept.append(rows)
            return pa.Table.from_batches(kept, schema)

        context.connection.execute("SET preserve_insertion_order = false")
        # By name, since what a translation was handed stays in memory until Python next collects garbage.
        given = {name: f"lakehaul_input_{number}" for number, name in enumerate(self._inputs)}
        for name, source in self._inputs.items():
            context.connection.register(given[name], held(source.read(batch.units.ordered, batch.files)))
        relation = context.session.sql(table.text, lambda name: given.get(name) or context.scan(name))
        validation.check_names(table, relation.columns)
        keyed.check_key(table, relation.columns)
        # An input that is read whole may give rows of other units too.
        unit = hashing.of_unit(self._proof.columns)
        context.connection.register("lakehaul_batch", pa.table({"unit": batch.units.ordered}))
        relation = context.without_forgotten(relation.filter(f"{unit} IN (SELECT unit FROM lakehaul_batch)"))
        reader = relation.to_arrow_reader(BATCH_ROWS)
        check_partition_column(table, reader.schema)
        schema = context.evolved(reader.schema)
        new = held((delta_types.conform(rows, schema) for rows in reader), schema)
        context.connection.execute("SET preserve_insertion_order = true")

        # Equal values of two types have different hashes.
        stored = context.connection.from_arrow(schema.empty_table()).select(*map(quoted, self._proof.columns))
        if any(source.key_types != list(map(str, stored.types)) for source in self._inputs.values()):
            raise _NotByKeyError
        fitting = int(batch.rows * 0.6 * self._room / max(1, used))
        self._progress.step_rows = max(1, min(self._progress.most_rows, fitting))
        return new

    def _repeats_keys(self, new: pa.Table, files: list[File]) -> bool:
        """Whether a key of the new rows is in the table twice. A later batch may yet take one away."""
        table, connection = self._job.table, self._context.connection
        key = [name.lower() for name in table.keyed.key] if table.keyed else []
        connection.register("lakehaul_new", new)
        columns, rows = ", ".join(map(quoted, key)), "lakehaul_new"
        if not {name.lower() for name in self._proof.columns} <= set(key):
            schema = pa.schema(field for field in new.schema if field.name.lower() in key)
            self._context.session.register("lakehaul_all", self._scan_of(files, new.schema), schema)
            rows = f"lakehaul_all WHERE hash({columns}) IN (SELECT hash({columns}) FROM lakehaul_new)"
        return bool(
            connection.sql(f"SELECT 1 FROM {rows} GROUP BY {columns} HAVING count(*) > 1 LIMIT 1").fetchall()
        )

    def _scan_of(self, files: list[File], schema: pa.Schema) -> scans.Scan:
        column = self._job.table.partition_by
        return scans.of_files(self._table, files, schema, [column] if column else [])

    def _commit(self, schema: pa.Schema, just_written: list[File]) -> Step:
        job, table, progress = self._job, self._table, self._progress
        files = progress.files(table)
        try:
            details, warnings = self._check(files, schema)
            outputs = self._outputs(files, schema, details)
        except Exception:
            table.discard(just_written)
            raise
        state = job.after(outputs, warnings).replace(keys=progress.keys)
        paths = {file.path for file in files}
        committed = table.commit(
            state.encode(),
            add=[file for file in progress.added if file.path in paths],
            remove=[file for file in table.files if file.path not in paths],
            schema=delta_types.described(schema, job.table.columns),
            partition_by=job.table.partition_by,
            description=job.table.description,
        )
        # Only now, since until this commit another run could have taken up the same progress.
        table.discard(file for file in progress.added if file.path not in paths)
        self._index.keep_only(self._index_names(progress))
        return Step(committed, state)

    def _check(self, files: list[File], schema: pa.Schema) -> Checked:
        model, progress = self._job.table, self._progress
        proven = None if progress.may_repeat_keys or not model.keyed else unique(model.name, *model.keyed.key)
        checked = replace(model, checks=tuple(check for check in model.checks if check != proven))
        context = replace(self._context, job=replace(self._job, table=checked))
        return run_checks(context, self._scan_of(files, schema))

    def _outputs(
        self, files: list[File], schema: pa.Schema, details: dict[Partition, dict[str, int]]
    ) -> dict[Partition, Output | None]:
        """Each partition whose files have changed."""
        model, progress = self._job.table, self._progress
        before, after = ({(file.day, file.path) for file in found} for found in (self._table.files, files))
        outputs: dict[Partition, Output | None] = {}
        if model.partition_by is None and before == after and not progress.is_anew:
            return {WHOLE: None}
        for day in {day for day, _ in before ^ after}:
            own = [file for file in files if file.day == day]
            names = (index_name(self._layout, file) for file in own)
            total = sum(int(self._index.entries(name).digests.sum()) for name in names) % 2**64
            rows, partition = sum(file.rows for file in own), Partition.of_day(day) if day else WHOLE
            content = digest(rows, total, str(delta_types.described(schema, {})))
            outputs[partition] = Output(rows, sum(f.size for f in own), content, details.get(partition, {}))
        return outputs
