"""Running GoogleSQL on DuckDB, with the lake's tables bound to their names.

sqlglot is imported only with a query, since an embedded build needs just the connection.
"""

import copy
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import duckdb
import pyarrow as pa

from lakehaul.core.errors import EXAMPLES, ConfigError, GoneError, LakehaulError
from lakehaul.core.names import LAYERS
from lakehaul.engines.duckdb.memory import OutOfMemoryError, shares
from lakehaul.engines.duckdb.scans import Scan
from lakehaul.sql.syntax import nodes
from lakehaul.sql.syntax.tokens import variables_in
from lakehaul.sql.to_duckdb.connection import connect
from lakehaul.sql.to_duckdb.messages import in_users_terms
from lakehaul.sql.to_duckdb.translate import translate
from lakehaul.sql.to_duckdb.values import quoted
from lakehaul.transform.engine import DataError
from lakehaul.transform.stored import StoredTables

if TYPE_CHECKING:
    from sqlglot import exp

    from lakehaul.engines.duckdb.narrowing import Place

Parameters = Mapping[str, date | None] | None
Resolve = Callable[[str], Scan | pa.Table | str]
"""What a table's name stands for: files, rows, or a table that DuckDB already has."""

_FEW_FILES = 8
"""Opening so few costs less than working out which of them a query's conditions rule out."""


class _View(NamedTuple):
    """One place where a query reads a table, and DuckDB's name for that."""

    name: str
    table: str
    source: Scan | pa.Table | str
    place: "Place | None"
    schema: pa.Schema


@dataclass(frozen=True)
class Prepared:
    """A query as it was first bound, with what `Session.again` needs."""

    relation: duckdb.DuckDBPyRelation
    views: list[_View]
    with_variables: Callable[[], str]
    """Gives it in DuckDB's SQL, with a variable for each parameter."""


class Session:
    def __init__(self, connection: duckdb.DuckDBPyConnection, *, built_in: bool = False) -> None:
        """The SQL of a `built_in` table may call functions that a user's may not."""
        self.connection = connection
        self.failures: list[BaseException] = []
        """What went wrong in reading inputs. DuckDB passes on only the text."""
        self._numbers = itertools.count()
        self._translate = partial(translate, connection=connection, built_in=built_in)

    def sql(
        self, query: "str | exp.Expr", resolve: Resolve, parameters: Parameters = None
    ) -> duckdb.DuckDBPyRelation:
        return self.prepare(query, resolve, parameters).relation

    def prepare(self, query: "str | exp.Expr", resolve: Resolve, parameters: Parameters = None) -> Prepared:
        from lakehaul.engines.duckdb import narrowing

        sql = query if isinstance(query, str) else query.sql("bigquery")
        views: dict[int, _View] = {}
        places = cache(partial(narrowing.places_of, sql))

        def table(node: nodes.Table) -> tuple[str, pa.Schema]:
            if node.start not in views:
                views[node.start] = self._view(node, resolve, places, variables_in(sql))
            return views[node.start].name, views[node.start].schema

        try:
            text = self._translate(sql, tables=table, parameters=parameters)
        except ConfigError:
            # Again with every column in sight, so that the error suggests the one that was meant.
            views, places = {}, cache(dict)
            text = self._translate(sql, tables=table, parameters=parameters)
        for view in views.values():
            if isinstance(view.source, Scan):
                self.register(view.name, self._pruned(view.place, view.source, parameters), view.schema)
            elif not isinstance(view.source, str):
                self.connection.register(view.name, view.source)
        with_variables = partial(
            self._translate, sql, tables=table, parameters=dict.fromkeys(parameters or ())
        )
        scanned = [view for view in views.values() if isinstance(view.source, Scan)]
        return Prepared(self.connection.sql(text), scanned, cache(with_variables))

    def again(
        self, prepared: Prepared, resolve: Resolve, parameters: Mapping[str, date | None]
    ) -> duckdb.DuckDBPyRelation:
        """The same query for other dates and other files of its tables, with no new translation."""
        for name, day in parameters.items():
            self.connection.execute(f"SET VARIABLE {quoted(name)} = DATE '{day}'")
        for view in prepared.views:
            scan = resolve(view.table)
            assert isinstance(scan, Scan)
            worth_pruning = len(scan.pieces) > _FEW_FILES
            self.register(
                view.name, self._pruned(view.place, scan, parameters) if worth_pruning else scan, view.schema
            )
        return self.connection.sql(prepared.with_variables())

    @contextmanager
    def fork(self) -> Iterator["Session"]:
        """For another thread: the same database, with views and variables of its own."""
        with self.connection.cursor() as cursor:
            forked = copy.copy(self)
            forked.connection = cursor
            yield forked

    def _view(
        self,
        node: nodes.Table,
        resolve: Resolve,
        places: Callable[[], Mapping[int, "Place"]],
        variables: set[str],
    ) -> _View:
        from lakehaul.engines.duckdb import narrowing

        first, *rest = node.path
        name = ".".join((first.lower() if first.lower() in LAYERS else first, *rest))
        source = resolve(name)
        if isinstance(source, str):
            return _View(
                source, name, source, None, self.connection.table(source).limit(0).to_arrow_table().schema
            )
        place = places().get(node.start) if isinstance(source, Scan) else None
        schema = narrowing.needed(place, source.schema, variables) if place else source.schema
        return _View(f"lakehaul_{next(self._numbers)}", name, source, place, schema)

    def register(self, view: str, scan: Scan, schema: pa.Schema) -> None:
        """Give DuckDB these columns of the files under that name."""
        direct = self._direct(scan, pa.schema(scan.schema.field(name) for name in schema.names))
        self.connection.register(view, _Stream(scan, schema, self.failures) if direct is None else direct)

    def _pruned(self, place: "Place | None", scan: Scan, parameters: Parameters) -> Scan:
        """Try the query's own conditions on the folder names."""
        from lakehaul.engines.duckdb import narrowing

        condition = narrowing.condition(place, scan.keys) if place else None
        if not condition or not scan.pieces:
            return scan
        values = {
            k: pa.array([p.values[k] for p in scan.pieces], scan.schema.field(k).type) for k in scan.keys
        }
        folders = pa.table({**values, "_piece": range(len(scan.pieces))})
        sql = f"SELECT _piece FROM folders WHERE {condition}"
        kept = self.sql(sql, lambda _: folders, parameters).fetchall()
        return scan.only(sorted(index for (index,) in kept))

    def _direct(self, scan: Scan, schema: pa.Schema) -> duckdb.DuckDBPyRelation | None:
        """DuckDB's own reader, which is faster, for local files that it reads as exactly these columns."""
        paths = [str(scan.store.folder / piece.key) for piece in scan.pieces] if scan.store.folder else []
        # It takes these for wildcards and any key=value folder for a column, and rounds integers that it widens.
        if not paths or scan.widened or re.search(r"[*?\[=]", str(scan.store.folder)):
            return None
        wanted = self.connection.from_arrow(schema.empty_table())
        relation = self.connection.read_parquet(
            paths, hive_partitioning=bool(scan.keys), union_by_name=not scan.uniform
        )
        types = dict(zip(relation.columns, relation.types, strict=True))
        if any(types.get(name) != kind for name, kind in zip(schema.names, wanted.types, strict=True)):
            return None
        return relation.project(", ".join(map(quoted, schema.names)))


class _Stream:
    """Starts again each time that DuckDB scans it."""

    def __init__(self, scan: Scan, schema: pa.Schema, failures: list[BaseException]) -> None:
        self._scan, self._schema, self._failures = scan, schema, failures

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._scan.batches(self._schema)
        except Exception as error:
            self._failures.append(error)
            raise


@contextmanager
def open_session(stored: StoredTables, memory: int, *, built_in: bool = False) -> Iterator[Session]:
    """DuckDB's errors leave the block as lakehaul's."""
    root = stored.lake.store.location
    places = [f"{root}/raw", f"{root}/curated", *filter(None, stored.paths.values())]
    folders, share = [str(Path(place).absolute()) for place in places if "://" not in place], shares(memory)
    with connect(share.duckdb, folders, max_spill=share.spill) as connection:
        session = Session(connection, built_in=built_in)
        try:
            yield session
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise (session.failures[0] if session.failures else _explain(error)) from error


def _explain(error: Exception) -> LakehaulError:
    """Errors that reach here through Arrow have lost their type, so the text decides."""
    text = " ".join(str(error).partition("\n\nLINE ")[0].partition("Candidate functions:")[0].split())
    kind, _, detail = text.partition(" Error: ")
    if re.search(r"No files found that match|No such file or directory", text):
        return GoneError(
            f"A file was removed while it was being read. If that lasts, run `lakehaul verify`. {detail}"
        )
    if kind == "Out of Memory":
        return OutOfMemoryError()
    if kind in ("Binder", "Catalog", "Parser", "Not implemented", "Permission", "IO"):
        return ConfigError(f"DuckDB cannot run the SQL: {in_users_terms(detail)}")
    return DataError(f"The SQL failed on a value in the data.{EXAMPLES}{in_users_terms(detail or text)}")
