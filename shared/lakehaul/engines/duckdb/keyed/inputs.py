"""An input that is read by key: its files in parts, the index of each file, and the rows of some units."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa

from lakehaul.core.fingerprints import digest
from lakehaul.engines.duckdb import narrowing
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.engines.duckdb.keyed import hashing
from lakehaul.engines.duckdb.keyed.index import Entries, Hashes
from lakehaul.engines.duckdb.scans import ScanFile
from lakehaul.engines.duckdb.session import Session
from lakehaul.sql.incremental.key_safety import InputKey
from lakehaul.sql.scopes import Query
from lakehaul.sql.to_duckdb.values import quoted

BATCH_ROWS = 16_384
_ROWS, _UNITS = "lakehaul_rows", "lakehaul_units"


class KeyedInput:
    def __init__(self, context: BuildContext, query: Query, name: str, keys: Sequence[InputKey]) -> None:
        """Raises `duckdb.BinderException` if the input has no such key."""
        self.name, self._session, self._scan = name, context.session, context.scan(name)
        used = {n for place in query.tables[name] for n in narrowing.needed(place, self._scan.schema).names}
        self.schema = pa.schema(field for field in self._scan.schema if field.name in used)
        self._key_names = [f"lakehaul_key_{number}" for number in range(len(keys))]
        self._is_used = " AND ".join(
            f"{alias} IS NOT NULL" if not key.takes_null else "true"
            for alias, key in zip(self._key_names, keys, strict=True)
        )
        items = ", ".join(f"{key.sql} AS {alias}" for alias, key in zip(self._key_names, keys, strict=True))
        self._session.register(_ROWS, self._scan.only([]), self.schema)
        with_keys = self._session.sql(f"SELECT *, {items} FROM {_ROWS}", lambda view: view)
        self.key_types = [str(kind) for kind in with_keys.types[len(self.schema) :]]
        self._sql = with_keys.sql_query()

        reading = digest(hashing.probe(context.connection), str(self.schema), [tuple(key) for key in keys])
        self.files = {digest(reading, f.key, f.size, f.checksum): f for f in self._scan.pieces}
        """By the names of their indexes."""
        self.layout = reading

    def parts(self) -> dict[str, str]:
        """Each partition's files, as one text. Only files that come or go are compared."""
        names = defaultdict(list)
        for name, file in self.files.items():
            names["/".join(map(str, file.values.values()))].append(name)
        return {part: " ".join(sorted(found)) for part, found in names.items()}

    def entries(self, name: str) -> Entries:
        sql = f"{hashing.of_unit(self._key_names)} AS unit, {hashing.of_row(self.schema)} AS content"
        with self._session.fork() as session:
            found = self._rows(session, [self.files[name]]).project(sql).fetchnumpy()
        return Entries.of_rows(np.asarray(found["unit"], np.uint64), np.asarray(found["content"], np.uint64))

    def read(self, units: Hashes, names: Collection[str]) -> Iterator[pa.RecordBatch]:
        """The rows of these units, in these files."""
        self._session.connection.execute(f"DROP VIEW IF EXISTS {_ROWS}")
        self._session.connection.register(_UNITS, pa.table({"unit": units}))
        rows = self._rows(self._session, [file for name, file in self.files.items() if name in names])
        wanted = rows.filter(f"{hashing.of_unit(self._key_names)} IN (SELECT unit FROM {_UNITS})")
        reader = wanted.project(", ".join(map(quoted, self.schema.names))).to_arrow_reader(BATCH_ROWS)
        yield pa.RecordBatch.from_pylist([], reader.schema)
        yield from reader

    def _rows(self, session: Session, files: list[ScanFile]) -> duckdb.DuckDBPyRelation:
        session.register(_ROWS, replace(self._scan, pieces=files), self.schema)
        return session.connection.sql(self._sql).filter(self._is_used)
