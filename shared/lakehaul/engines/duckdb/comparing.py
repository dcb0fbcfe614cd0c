"""How two sets of a table's rows differ, whichever engine they come from."""

from collections.abc import Iterable, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from lakehaul.core.results import RowDiff
from lakehaul.sql.to_duckdb.values import quoted

_EXAMPLES = 3


def compare(
    connection: duckdb.DuckDBPyConnection,
    old: pa.RecordBatchReader,
    new: pa.RecordBatchReader,
    key: Sequence[str],
) -> RowDiff:
    """Rows are compared in the columns that both have, and as text where those have two types."""
    before, after = ({field.name.lower(): field for field in rows.schema} for rows in (old, new))
    common = [name for name in after if name in before]
    retyped = {name for name in common if before[name].type != after[name].type}
    values = [f"{quoted(name)}{'::VARCHAR' * (name in retyped)} AS {quoted(name)}" for name in common]
    for name, rows in ("old_rows", old), ("new_rows", new):
        connection.from_arrow(rows).project(", ".join(values) or "TRUE").create(name)
    comparison = _Comparison(connection, common)
    key = [name.lower() for name in key]
    if not comparison.identifies(key):
        key = [name for name in common if not comparison.count(_only("new_rows", "old_rows", [name]))]
    diff = comparison.by_key(key) if comparison.identifies(key) else comparison.whole_rows()
    return diff.replace(
        rows_before=comparison.count("FROM old_rows"),
        rows_after=comparison.count("FROM new_rows"),
        columns_added=tuple(after[name].name for name in after if name not in before),
        columns_removed=tuple(before[name].name for name in before if name not in after),
    )


class _Comparison:
    def __init__(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> None:
        self._connection, self._columns = connection, columns

    def count(self, query: str) -> int:
        ((rows,),) = self._connection.sql(f"SELECT count(*) FROM ({query})").fetchall()
        return int(rows)

    def identifies(self, key: Sequence[str]) -> bool:
        if not key or not set(key) <= set(self._columns):
            return False
        repeated = "SELECT 1 FROM {} GROUP BY {} HAVING count(*) > 1"
        return not any(self.count(repeated.format(rows, _listed(key))) for rows in ("old_rows", "new_rows"))

    def whole_rows(self) -> RowDiff:
        """With nothing to match rows by, a changed one counts as removed and added."""
        return self._diff(
            _only("new_rows", "old_rows", self._columns), _only("old_rows", "new_rows", self._columns)
        )

    def by_key(self, key: Sequence[str]) -> RowDiff:
        same = " AND ".join(
            f"old_rows.{name} IS NOT DISTINCT FROM new_rows.{name}" for name in map(quoted, key)
        )
        diff = self._diff(
            f"FROM new_rows ANTI JOIN old_rows ON {same}", f"FROM old_rows ANTI JOIN new_rows ON {same}"
        )
        differs = {
            name: f"old_rows.{quoted(name)} IS DISTINCT FROM new_rows.{quoted(name)}"
            for name in self._columns
            if name not in key
        }
        changed = f"FROM old_rows JOIN new_rows ON {same} WHERE {' OR '.join(differs.values()) or 'FALSE'}"
        counts = ", ".join(["count(*)", *(f"count(*) FILTER ({test})" for test in differs.values())])
        ((total, *each),) = self._connection.sql(f"SELECT {counts} {changed}").fetchall()
        pairs = self._rows(f"SELECT old_rows, new_rows {changed}")
        return diff.replace(
            key=tuple(key),
            changed=total,
            changed_by_column={name: rows for name, rows in zip(differs, each, strict=True) if rows},
            examples=(*diff.examples, *(_change(key, pair["old_rows"], pair["new_rows"]) for pair in pairs)),
        )

    def _diff(self, added: str, removed: str) -> RowDiff:
        examples = [
            f"{sign} {_shown(row, row)}"
            for sign, query in (("+", added), ("-", removed))
            for row in self._rows(query)
        ]
        return RowDiff(added=self.count(added), removed=self.count(removed), examples=tuple(examples))

    def _rows(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self._connection.sql(query).limit(_EXAMPLES).to_arrow_table().to_pylist()
        return rows


def _only(table: str, other: str, columns: Sequence[str]) -> str:
    listed = _listed(columns) or "*"
    return f"SELECT {listed} FROM {table} EXCEPT ALL SELECT {listed} FROM {other}"


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(map(quoted, columns))


def _shown(row: dict[str, Any], columns: Iterable[str]) -> str:
    return ", ".join(f"{name} = {_value(row[name])}" for name in columns)


def _change(key: Sequence[str], old: dict[str, Any], new: dict[str, Any]) -> str:
    changes = (f"{name} {_value(old[name])} to {_value(new[name])}" for name in new if old[name] != new[name])
    return f"~ {_shown(new, key)}: {', '.join(changes)}"


def _value(value: object) -> str:
    return "NULL" if value is None else str(value)[:80]
