"""An input that is read by key: its days, and the columns of it that the query can need."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import date

import pyarrow as pa
from google.cloud.bigquery import SchemaField

from lakehaul.core.fingerprints import digest_versions
from lakehaul.engines.bigquery import columns
from lakehaul.engines.bigquery.inputs import Inputs
from lakehaul.engines.bigquery.keyed import index
from lakehaul.engines.duckdb.narrowing import needed
from lakehaul.lake.suppression import Suppression
from lakehaul.sql.incremental.key_safety import InputKey
from lakehaul.sql.quoting import identifier, literal
from lakehaul.sql.scopes import Query
from lakehaul.transform.state import Job

_EXACT = {"STRING", "BYTES", "INT64", "NUMERIC", "BOOL", "DATE", "DATETIME", "TIMESTAMP"}
"""Values of these types are equal exactly when their JSON is."""


def key_types(fields: Sequence[SchemaField]) -> list[str] | None:
    """None if equal keys might have different hashes."""
    types = [column.type for column in columns.of(fields)]
    is_collated = any(field.to_api_repr().get("collation") for field in fields)
    return types if set(types) <= _EXACT and not is_collated else None


class KeyedInput:
    def __init__(
        self,
        inputs: Inputs,
        job: Job,
        suppression: Suppression,
        describe: Callable[[str], Sequence[SchemaField]],
        name: str,
        keys: Sequence[InputKey],
    ) -> None:
        self.name, self._keys = name, keys
        self._inputs, self._suppression = inputs, suppression
        partitions = job.inputs[name].partitions
        self.day_column = inputs.day_column(name) if all(p.day for p in partitions) else None
        by_day = defaultdict(list)
        for partition, latest in sorted(partitions.items()):
            day = partition.day if self.day_column else index.NO_DAY
            by_day[str(day)].append((partition, latest.version))
        self.parts = {day: digest_versions(versions) for day, versions in by_day.items()}

        items = ", ".join(f"{key.sql} AS _key_{number}" for number, key in enumerate(keys))
        fields = describe(f"SELECT *, {items} FROM {self._relation(None)} AS _input")
        self.key_types = key_types(fields[-len(keys) :])
        names = pa.schema((field.name, pa.null()) for field in fields[: -len(keys)])
        used = {
            column for place in Query(job.table.text).tables[name] for column in needed(place, names).names
        }
        self.columns = tuple(column for column in columns.of(fields) if column.name in used)
        self.names = [identifier(column.name) for column in self.columns]

    def rows(self, days: Collection[date] | None) -> str:
        """With `_day` and `_unit`. None stands for all days."""
        day = identifier(self.day_column) if self.day_column else literal(index.NO_DAY)
        conditions = [f"{key.sql} IS NOT NULL" for key in self._keys if not key.takes_null]
        if days is not None:
            conditions.append(f"{day} IN ({', '.join(map(literal, sorted(days)))})" if days else "FALSE")
        unit = index.fingerprint(key.sql for key in self._keys)
        return (
            f"(SELECT {', '.join(self.names)}, {day} AS _day, {unit} AS _unit\n"
            f"FROM {self._relation(days)} AS _input WHERE {' AND '.join(conditions) or 'TRUE'})"
        )

    def as_in_query(self, rows: str) -> str:
        return f"(SELECT {', '.join(self.names)} FROM {rows} AS _rows)"

    def _relation(self, days: Collection[date] | None) -> str:
        return self._inputs.whole(self.name, self._suppression, days if self.day_column else None)
