"""What a derived table is: its inputs, its logic and its checks. Light to import."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any

from lakehaul.config.derived import DEFAULT_ENGINE, EngineName, ModelSettings, QuerySettings, TableSettings
from lakehaul.core.ids import IdColumns
from lakehaul.core.partitions import Period
from lakehaul.sql.incremental.inputs import Input
from lakehaul.sql.quoting import identifier

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Check:
    """GoogleSQL that must return no rows."""

    name: str
    sql: str
    whole_table: bool = False
    """The table's own name stands for all that it would hold after the commit, not just the partitions being built."""
    warns: bool = False
    """Rows that it returns are reported, and do not hold the build."""


@dataclass(frozen=True)
class Keyed:
    """Of a table whose query reads whole inputs: only the keys that a change touches are recomputed."""

    key: tuple[str, ...]
    """Unique in the whole table."""
    by: tuple[str, ...] = ()
    """The columns by which rows are recomputed together. By default the proof finds them."""


@dataclass(frozen=True)
class Streams:
    """One partition's rows from an embedded build. A stream that raises prevents the commit."""

    schema: "pa.Schema"
    streams: Sequence[Iterable["pa.RecordBatch"]]
    """Encoded side by side."""
    details: Mapping[str, int] = field(default_factory=dict)
    """Counts for `status`, read once the streams are drained."""
    expected_rows: int | None = None
    """Roughly, so that a small partition gets one file."""
    sized: bool = False
    """Whether the streams fit in memory together, and each is worth a writer."""


@dataclass(frozen=True)
class Model:
    name: str
    """Without `curated.` in front."""
    sql: str | Callable[[], str]
    """One GoogleSQL query (stages are its CTEs), with `@begin` and `@end` if it is built by dates.

    A function puts off the making of it until a build needs `text`.
    """
    fingerprint: str
    """Of everything but the inputs that decides the rows. See `fingerprints`."""
    inputs: tuple[Input, ...]
    partition_by: str | None = None
    """A DATE column."""
    whole: bool = False
    """The query makes every partition at once from whole inputs. Only those that changed are rewritten."""
    grain: Period = "day"
    start: date | None = None
    end: date | None = None
    alone: str | None = None
    """Why its query is run for one partition at a time, if it is. A job still commits many."""
    fills_gaps: bool = False
    """Also build a day that no input has, if it reads days that they do have."""
    spills: bool = False
    """With `fills_gaps`: rows may also be dated just outside the days that the inputs have."""
    makes_rows: bool = False
    """With `fills_gaps`: it may give rows that come from no input, as a list of dates does."""
    dated_by: tuple[Input, ...] = ()
    """If not all of `inputs`: those that decide which days have rows, aligned as the query alone reads them."""
    realigned: "Callable[[Mapping[str, tuple[str, ...]]], Model] | None" = field(default=None, compare=False)
    """A model as it is aligned once these inputs' date columns are known."""
    in_format_1: "Callable[[Model], Collection[str]] | None" = field(default=None, compare=False)
    """Works out the fingerprints under which lake format 1 may hold its right rows."""
    checks: tuple[Check, ...] = ()
    consults: tuple[str, ...] = ()
    """Tables that only its checks read. They are built first, but a change in them leaves it fresh."""
    details_sql: str | Callable[[], str] | None = None
    """GoogleSQL like a check's, giving the `partition_by` column and INT64 counts for `status`."""
    embedded: Callable[[Any], Streams | None] | None = None
    """Builds one partition from DuckDB's `BuildContext`, in place of `sql`. None leaves its rows as they are."""
    key: tuple[str, ...] = ()
    """A snapshot's key. A snapshot keeps history, so a rebuild cannot replace its rows."""
    updated_at: str | None = None
    """The column that dates a snapshot's versions."""
    keyed: Keyed | None = None
    """With it, `checks` include `unique(name, *keyed.key)`."""
    source: str | None = None
    """The source that a built-in table belongs to, and is selected with."""
    setting: str | None = None
    """For a built-in table that reads one of the user's: the key in the config that names it."""
    internal: bool = False
    """A step towards other tables, which is not offered to analysts."""
    description: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Descriptions, by dotted path."""
    cluster_by: tuple[str, ...] = ()
    settings: TableSettings = field(default_factory=TableSettings)
    """`curated.tables` fills those that are unset from `[build]`."""
    error: str | None = None
    """Why it cannot be built, such as a mistake in its SQL. Other tables go on without it."""
    replaces: str | None = None
    """The table that this one is to be swapped in for, and whose SQL name it goes by."""

    @property
    def sql_name(self) -> str:
        return f"curated.{self.replaces or self.name}"

    @property
    def is_view(self) -> bool:
        return isinstance(self.settings, ModelSettings) and self.settings.view

    @property
    def reads(self) -> tuple[str, ...]:
        return (*(source.name for source in self.inputs), *self.consults)

    @property
    def engine(self) -> EngineName:
        return self.settings.engine or DEFAULT_ENGINE

    @property
    def declared_ids(self) -> IdColumns | None:
        """Its inputs may not know these for ids, so each build leaves forgotten people out itself."""
        return self.settings.ids if isinstance(self.settings, QuerySettings) else None

    @property
    def text(self) -> str:
        return self.sql() if callable(self.sql) else self.sql

    @property
    def details_text(self) -> str | None:
        return self.details_sql() if callable(self.details_sql) else self.details_sql

    @property
    def by_dates(self) -> bool:
        """Whether ranges of dates are built on their own, rather than the table at once."""
        return self.partition_by is not None and not self.whole

    @property
    def follows_expiry(self) -> bool:
        """Whether it goes stale when a day of an input expires, which can move a key's row to a later date.

        That is safe for the built-in keyed tables alone, whose inputs are kept at least as long as they are.
        """
        return self.source is not None and self.keyed is not None

    @property
    def keeps_rows(self) -> bool:
        """Whether a job leaves earlier rows in place: those of other dates, or a snapshot's history."""
        return self.by_dates or bool(self.key)


def unique(table: str, *columns: str) -> Check:
    """With the partition column among them, the new partitions are all that it needs to see."""
    keys = ", ".join(map(column_path, columns))
    aliased = ", ".join(f"{column_path(c)} AS {identifier(c.replace('.', '_'))}" for c in columns)
    sql = f"SELECT {aliased}, COUNT(*) AS times FROM curated.{identifier(table)} GROUP BY {keys} HAVING COUNT(*) > 1"
    return Check(f"unique ({', '.join(columns)})", sql)


def not_null(table: str, column: str) -> Check:
    sql = f"SELECT {column_path(column)} FROM curated.{identifier(table)} WHERE {column_path(column)} IS NULL"
    return Check(f"not_null ({column})", sql)


def column_path(column: str) -> str:
    return ".".join(map(identifier, column.split(".")))
