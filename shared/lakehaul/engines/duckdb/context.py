"""What one build on DuckDB has to work with."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from lakehaul.core.errors import LakehaulError
from lakehaul.core.partitions import Window
from lakehaul.engines.duckdb import scans
from lakehaul.engines.duckdb.session import Session
from lakehaul.engines.schema_policy import Column, can_extend
from lakehaul.lake import schemas
from lakehaul.lake.formats import delta_types
from lakehaul.lake.formats.delta import DeltaTable
from lakehaul.lake.layout import RawTable
from lakehaul.lake.manifests import Versions
from lakehaul.lake.store import Store
from lakehaul.lake.suppression import Suppression, check_id_column
from lakehaul.sql.to_duckdb.values import quoted
from lakehaul.transform.state import Job
from lakehaul.transform.stored import StoredTables

if TYPE_CHECKING:
    from sqlglot import exp


@dataclass(frozen=True)
class BuildContext:
    job: Job
    """For an embedded build, cut down to its one partition."""
    previous: DeltaTable
    """The table as it was planned from, which need not exist."""
    memory: int
    stored: StoredTables
    session: Session

    @property
    def day(self) -> date:
        """The first day being built, of a table that is built by dates."""
        return self.job.begin or date.min

    @property
    def store(self) -> Store:
        return self.stored.lake.store

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return self.session.connection

    @property
    def raw_rows(self) -> int:
        """How many rows it reads of raw tables."""
        names = (source.name for source in self.job.table.inputs if source.name.startswith("raw."))
        return sum(version.rows for name in names for version in self.raw(name)[1].values())

    def raw(self, name: str) -> tuple[RawTable, Versions]:
        """A raw input, with the partitions that this build reads."""
        table, versions = self._raw(name)
        return table, {p: version for p, version in versions.items() if p in self.job.windows[name]}

    def sql(self, query: "str | exp.Expr", *, own: str | scans.Scan | None = None) -> duckdb.DuckDBPyRelation:
        """GoogleSQL over the inputs. The table's own name is its previous version, or `own`."""
        return self.session.sql(query, partial(self.resolve, own=own), self.dates)

    def resolve(self, name: str, own: str | scans.Scan | None = None) -> scans.Scan | str:
        if name == self.job.table.sql_name:
            return own or scans.of_delta(self.previous, Window())
        # Any other name is that of a table that an embedded build made itself.
        return self.scan(name) if name.startswith(("raw.", "curated.")) else name

    @property
    def dates(self) -> dict[str, date | None]:
        return {"begin": self.job.begin, "end": self.job.end}

    def scan(self, name: str) -> scans.Scan:
        """The files that this build reads of an input."""
        window = self.job.windows.get(name, Window())
        if name.startswith("raw."):
            return scans.of_raw(self.store, *self._raw(name), window)
        if not self.stored.delta(name).exists:
            raise LakehaulError(f"{name} was dropped, and has not been built again.")
        return scans.of_delta(self.stored.delta(name), window)

    def without_forgotten(self, rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
        """The table's new rows, less those that its declared `ids` show to be a forgotten person's."""
        if not (ids := self.job.table.declared_ids):
            return rows
        suppression = Suppression.read(self.store)
        for kind, columns in ids.items():
            for column in columns:
                check_id_column(column, rows.columns)
                if digests := suppression.digests.get(kind):
                    text = f"CAST({'.'.join(map(quoted, column.split('.')))} AS VARCHAR)"
                    if "." not in column and "DECIMAL" in str(rows.project(quoted(column)).types[0]):
                        text = f"regexp_replace({text}, '\\.0*$', '')"  # NUMERIC's 42 is 42.000000000
                    listed = ", ".join(f"'{digest}'" for digest in sorted(digests))
                    rows = rows.filter(
                        f"coalesce(sha256('{suppression.salt}' || {text}), '') NOT IN ({listed})"
                    )
        return rows

    def evolved(self, new: pa.Schema, so_far: pa.Schema | None = None) -> pa.Schema:
        """The table's schema with these rows in it. Where every row is replaced, the new one stands."""
        table, previous, new = self.job.table, self.previous, delta_types.storable(new)
        if not (so_far or previous.exists):
            return new
        old = so_far or delta_types.storable(previous.schema)
        same = not previous.exists or previous.partition_by == table.partition_by
        before, after = (tuple(map(Column.of_arrow, schema)) for schema in (old, new))
        if can_extend(self.job, before, after, same_partitioning=same) and table.keeps_rows:
            return delta_types.described(schemas.merge([old, new]), {})
        return new

    def _raw(self, name: str) -> tuple[RawTable, Versions]:
        if found := self.stored.raw(name):
            return found
        raise LakehaulError(f"{name} no longer has any partitions. Load it again.")
