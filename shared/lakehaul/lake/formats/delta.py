"""Delta tables at protocol 1/2, each commit carrying a state file of its writer's.

Commit metadata is lost when the log is cleaned, so the state is a file of its own, which the commit
names in its app transaction.
"""

import json
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from lakehaul.core.errors import GoneError, LakehaulError, TransientError
from lakehaul.core.records import now
from lakehaul.lake.formats import delta_files, delta_log, iceberg
from lakehaul.lake.formats.contents import Contents, Target, digest_of, follow
from lakehaul.lake.formats.delta_files import DATA_FILE, OWN_FILE, File
from lakehaul.lake.formats.delta_log import DeltaLog
from lakehaul.lake.formats.statistics import of_footer
from lakehaul.lake.store import Entry, Store

if TYPE_CHECKING:
    import pyarrow as pa

    from lakehaul.lake.parquet import Encoding

KEEP_REPLACED = timedelta(days=7)
LONGEST_WRITE = timedelta(days=1)
"""A younger file that no version names may be waiting for its commit."""
FILE_ROWS = 5_000_000

_STATES = "_lakehaul/"


class ConflictError(TransientError):
    """Someone else committed first. Nothing was changed; plan again from the table as it is now."""


class DeltaTable:
    """One version of a table, which need not exist yet. A table is unpartitioned or partitioned by a date."""

    def __init__(self, store: Store, root: str, log: DeltaLog | None = None) -> None:
        self.store, self._root = store, root
        self._log = log or DeltaLog(store, root)
        self.version = self._log.version

    @classmethod
    def open(cls, store: Store, name: str, path: str | None = None) -> Self:
        """The newest version of `curated/<name>` in the lake, or of the table at `path`. One request."""
        return cls(Store(path), "") if path else cls(store, f"curated/{name}")

    def latest(self) -> Self:
        return type(self)(self.store, self._root)

    @property
    def exists(self) -> bool:
        return self.version >= 0

    @property
    def url(self) -> str:
        return self.store.url(self._root)

    def key(self, path: str) -> str:
        """The store's key for a path in the table."""
        return f"{self._root}/{path}".strip("/")

    @property
    def token(self) -> int | None:
        """Names the state file, and so changes with every commit made here."""
        return self._log.digest

    @cached_property
    def state(self) -> bytes | None:
        """What the last commit stored. GoneError means that this version is no longer the newest."""
        if self.token is None:
            return None
        if stored := self.store.get(self._state_key(self.token)):
            return stored.data
        if self.latest().version != self.version:
            raise GoneError(f"{self.url} changed while it was being read.")
        url = self.store.url(self._state_key(self.token))
        raise LakehaulError(f"{url} is missing. Restore it, or drop the table and run again.")

    @cached_property
    def schema(self) -> "pa.Schema":
        from lakehaul.lake.formats import delta_schema

        return delta_schema.from_json(self._columns)

    @property
    def partition_by(self) -> str | None:
        return next(iter(self._log.snapshot.metadata.get("partitionColumns", ())), None)

    @cached_property
    def files(self) -> list[File]:
        kinds = {column["name"]: column["type"] for column in self._columns["fields"]}
        return delta_files.of_log(self._log.snapshot.files, kinds, self.partition_by)

    def read(
        self, files: Iterable[File] | None = None, schema: "pa.Schema | None" = None
    ) -> Iterator["pa.RecordBatch"]:
        """Stream these files (all by default), reading only the columns in `schema`."""
        from lakehaul.lake import parquet

        schema = self.schema if schema is None else schema
        for file in self.files if files is None else files:
            from_folder = {self.partition_by: file.day} if self.partition_by else {}
            yield from parquet.read_as(self.store, self.key(file.path), file.size, schema, from_folder)

    def write(
        self,
        schema: "pa.Schema",
        streams: Sequence[Iterable["pa.RecordBatch"]],
        *,
        partition: tuple[str, date] | None = None,
        max_rows: int = FILE_ROWS,
        expected_rows: int | None = None,
        memory: int = 0,
        sized: bool = False,
        encoding: "Encoding | None" = None,
        statistics: Collection[str] = (),
    ) -> list[File]:
        """Write files for a later commit, side by side, as `delta_types.storable(schema)`.

        `partition` is the column and day of all the rows; Delta keeps that column out of the files.
        `statistics` names columns that get bounds even if they are not among the first.
        """
        import pyarrow as pa

        from lakehaul.lake import dictionaries, parquet, writers
        from lakehaul.lake.formats import delta_types

        column, day = partition or (None, None)
        stored = pa.schema(field for field in delta_types.storable(schema) if field.name != column)
        folder = f"{column}={day}/" if partition else ""

        def conform(batch: pa.RecordBatch) -> pa.RecordBatch:
            return delta_types.conform(batch, dictionaries.like(stored, batch.schema))

        written = writers.write_files(
            self.store,
            self.key(folder),
            delta_files.namer(stored),
            stored,
            [map(conform, stream) for stream in streams],
            max_rows=max_rows,
            expected_rows=expected_rows,
            memory=memory,
            sized=sized,
            encoding=encoding,
        )
        self.store.delete(self.key(folder + file.name) for file in written if not file.rows)
        files = []
        for file in (file for file in written if file.rows):
            path = folder + file.name
            footer = parquet.footer(self.store, self.key(path), file.size)
            low, high, nulls = of_footer(footer, stored, statistics)
            files.append(
                File(path, file.size, file.rows, day, low, high, nulls=nulls, checksum=file.checksum)
            )
        return files

    def adopt(self, other: "DeltaTable", file: File) -> File:
        """Copy a file of another table into this one, under a new name, for a later commit."""
        path = delta_files.renamed(file.path)
        if other.store.location == self.store.location:
            self.store.copy(other.key(file.path), self.key(path))
        else:
            with (
                other.store.reader(other.key(file.path), file.size) as source,
                self.store.writer(self.key(path)) as sink,
            ):
                shutil.copyfileobj(source, sink, 2**23)
        return replace(file, path=path)

    def discard(self, files: Iterable[File]) -> None:
        """Delete files that will not be committed."""
        self.store.delete(self.key(file.path) for file in files)

    def commit(
        self,
        state: bytes,
        *,
        add: Sequence[File] = (),
        remove: Sequence[File] = (),
        schema: "pa.Schema | None" = None,
        partition_by: str | None = None,
        description: str | None = None,
    ) -> Self:
        """Make the version after this one and return it, or raise ConflictError and delete `add`.

        The first commit needs `schema` and `partition_by`. A later `schema` replaces the table's; the
        caller sees to it that the files which stay can be read with it. When none stays, so does `partition_by`.
        A field's `comment` metadata is its description.
        """
        if not self.exists and self.has_other_data_files():
            self.discard(add)
            raise LakehaulError(f"{self.url} holds other Parquet files. Give the table a folder of its own.")
        token = secrets.randbits(62)
        previous = self.token
        self.store.create(self._state_key(token), state)
        try:
            committed = type(self)(
                self.store, self._root, self._commit(token, add, remove, schema, partition_by, description)
            )
        except LakehaulError as error:
            # The commit may have landed with its reply lost, so its files go only if another took its place.
            committed = self.latest()
            if committed.version == self.version:
                raise
            if committed.token != token:
                if not {file.path for file in add} & {file.path for file in committed.files}:
                    self.discard(add)
                self.store.delete([self._state_key(token)])
                raise ConflictError(f"{self.url} was changed by another run.") from error
        if previous is not None:
            self.store.delete([self._state_key(previous)])
        if committed.token != token:
            raise ConflictError(f"{self.url} was changed by another run.")
        with suppress(
            LakehaulError
        ):  # the commit stands, and a later one or the end of the run does this again
            committed._update_iceberg()
            if committed._log.wants_checkpoint:
                committed._log.checkpoint()
                committed.tidy()
        return committed

    def _commit(
        self,
        token: int,
        add: Sequence[File],
        remove: Sequence[File],
        schema: "pa.Schema | None",
        partition_by: str | None,
        description: str | None,
    ) -> DeltaLog:
        from lakehaul.lake.formats import delta_types

        gone = sorted({file.path for file in remove})
        replaces_all = schema is not None and self._log.snapshot.files.keys() <= set(gone)
        column = partition_by if replaces_all else self.partition_by
        actions = [delta_log.addition(file.member(column), file.statistics, file.checksum) for file in add]
        stored = None if schema is None else delta_types.storable(schema)
        # Before the first version, `purge` has no commit to stop a writer with, and just deletes its files.
        if not self.exists and self._lacks(add):
            self.discard(add)
        elif log := self._log.commit(token, actions, gone, stored, [column] if column else [], description):
            if self.exists or not self._lacks(add):
                return log
            self.latest().drop()
        raise ConflictError(f"{self.url} was changed by another run.")

    def _lacks(self, files: Sequence[File]) -> bool:
        return bool(files) and not {file.path for file in files} <= set(self._paths())

    def show_as_iceberg(self, kept_for: timedelta = KEEP_REPLACED) -> None:
        """Write Iceberg metadata for the newest version. From then on, every commit keeps it current."""

        def newest() -> Target:
            table = self.latest()
            table = self if table.version == self.version and table.token == self.token else table
            return Target(digest_of(table.version, table.token), table._contents)

        for metadata in follow(lambda: [iceberg.IcebergMetadata(self.store, self._root)], newest):
            metadata.forget_versions(kept_for)

    def remove_iceberg(self) -> None:
        iceberg.IcebergMetadata(self.store, self._root).remove()

    def _update_iceberg(self, kept_for: timedelta = KEEP_REPLACED) -> None:
        if self.store.head(self.key(iceberg.HINT)):
            self.show_as_iceberg(kept_for)
        elif not kept_for:  # a first version that was cut short
            self.remove_iceberg()

    def _contents(self) -> Contents:
        if not self.exists:
            raise LakehaulError(f"{self.url} was dropped.")
        files = {file.path: file for file in self.files}
        members = [file.member(self.partition_by) for file in self.files]
        columns = [self.partition_by] if self.partition_by else []
        return Contents(self.schema, columns, members, lambda member: files[member.path].statistics)

    def tidy(self, keep: timedelta | None = None) -> None:
        """Delete the files and versions that have been out of use for `keep`. Commits do this by turns."""
        if not self.exists:
            return
        keep, snapshot = KEEP_REPLACED if keep is None else keep, self._log.snapshot
        needed = {self.key(path) for path in (*snapshot.files, *snapshot.removed_since(now() - keep))}
        needed.add(self._state_key(self.token or 0))
        replaced, abandoned = set(map(self.key, snapshot.removed)), now() - max(keep, LONGEST_WRITE)
        unused = [entry for entry in self._own_entries() if entry.key not in needed]
        self._update_iceberg(keep)
        self.store.delete(
            entry.key for entry in unused if entry.key in replaced or entry.modified < abandoned
        )
        self._log.forget_versions(keep)

    def leftovers(self) -> list[str]:
        """The keys of data and state files that this version does not use."""
        used = {self.key(file.path) for file in self.files} | {self._state_key(self.token or 0)}
        return [entry.key for entry in self._own_entries() if entry.key not in used]

    def purge(self) -> Self:
        """Delete every earlier version now: files, log entries, checkpoints and state files.

        It commits first, so that a writer whose uncommitted files it deletes gets a ConflictError.
        """
        leftovers = self.leftovers()
        self.store.discard_uploads(now(), self._root)
        if not self.exists:
            self.store.delete(leftovers)
            if leftovers and (first := self.latest()).exists and first._lacks(first.files):
                first.drop()  # it was committed meanwhile, and the next run makes it again
            return self
        table = self.commit(self.state or b"")
        table._update_iceberg(timedelta(0))
        self.store.delete(leftovers)
        table.latest()._log.forget_versions(timedelta(0))
        return table.latest()

    def drop(self) -> None:
        """Delete the table. Other files in its folder stay."""
        self.remove_iceberg()
        self.store.clear(self.key(delta_log.FOLDER))
        self.store.delete(entry.key for entry in self._own_entries())
        if not self.store.list(self._root):
            self.store.clear(self._root)

    def has_other_data_files(self) -> bool:
        """Whether its folder has another writer's, which a table there would tidy away as unused."""
        return any(DATA_FILE.fullmatch(path) and not OWN_FILE.fullmatch(path) for path in self._paths())

    def _paths(self) -> list[str]:
        return [self._relative(entry) for entry in self.store.list(self._root)]

    def _own_entries(self) -> list[Entry]:
        """Once the table exists, that includes what another Delta writer may have compacted its files into."""
        data = DATA_FILE if self.exists else OWN_FILE
        paths = ((entry, self._relative(entry)) for entry in self.store.list(self._root))
        return [entry for entry, path in paths if path.startswith(_STATES) or data.fullmatch(path)]

    def _relative(self, entry: Entry) -> str:
        return entry.key.removeprefix(self._root).lstrip("/")

    def _state_key(self, token: int) -> str:
        return self.key(f"{_STATES}{token}.json")

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return dict(json.loads(self._log.snapshot.metadata.get("schemaString", '{"fields": []}')))
