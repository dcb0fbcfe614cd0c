"""The narrow pass over a day: what identifies each row, and whether a setting excludes it (stage 3)."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from lakehaul.core import nested
from lakehaul.core.concurrency import CORES, parallel_map
from lakehaul.packages.ga4.fast_path.arrays import Columns, among, distinct, kept
from lakehaul.packages.ga4.fast_path.flatten import SLOTS, Flattener, UnreadSlotError
from lakehaul.packages.ga4.fast_path.shards import Shard
from lakehaul.packages.ga4.fast_path.stages import Stages, gathered
from lakehaul.packages.ga4.rules import Rules
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.sql.to_duckdb.functions.encodings import farm_fingerprint

HITS_PER_QUERY = 250_000
_FROM_SQL = {
    **dict.fromkeys(("page_id", "ordering_id", "event_index"), pa.int64()),
    "is_measurement_protocol": pa.bool_(),
}
DECIDED = {"session_id": pa.int64(), **_FROM_SQL}
"""The stage's columns that the table needs."""
_PASSED_ON = ("event_date", "event_timestamp", "event_name", "param_ga_session_id")


class HitReader:
    def __init__(self, rules: Rules, flattener: Flattener) -> None:
        self._flattener = flattener
        self._hostname = Stages(rules, "page", ["url_hostname"])
        self._hits = Stages(rules, "hits", [*_FROM_SQL, "event_key", "exclusion"])

    def __call__(
        self, database: DuckDBPyConnection, day: date, shard: Shard, sessions: pa.Array | None
    ) -> pa.Table:
        """`sessions` limits the rows to these values of `ga_session_id`."""

        def in_slots(share: Shard, slots: Collection[str]) -> list[pa.Table]:
            return list(self._judged(database, self._read(day, share, sessions, slots)))

        def of_share(share: Shard) -> list[pa.Table]:
            """Parameters are most of what is read, and those that matter here are nearly always in one slot."""
            try:
                return in_slots(share, self._flattener.first_slots(self._keys))
            except UnreadSlotError:
                return in_slots(share, SLOTS)

        return pa.concat_tables(t for tables in parallel_map(of_share, shard.shares(), CORES) for t in tables)

    @cached_property
    def _keys(self) -> list[str]:
        """Of the built-in parameters that the stage reads."""
        keys = [word.removeprefix("param_") for word in self._hits.words if word.startswith("param_")]
        return [*keys, "page_location"] if "url_hostname" in self._hits.words else keys

    def _read(
        self, day: date, shard: Shard, sessions: pa.Array | None, slots: Collection[str]
    ) -> Iterator[Columns]:
        schema = _named(EVENTS, self._hits.words - {"event_date", "event_params"})
        for start, batch in shard.read(schema.append(_parameters_in(slots)), encoded=True):
            columns = self._flattener.narrow(batch, self._keys)
            columns["event_date"] = pa.repeat(day, len(batch))
            columns["position"] = pa.array(np.arange(start, start + len(batch)))
            if sessions is not None:
                wanted = among(columns["param_ga_session_id"], sessions)
                columns = {name: kept(values, wanted) for name, values in columns.items()}
            yield columns

    def _judged(self, database: DuckDBPyConnection, read: Iterable[Columns]) -> Iterator[pa.Table]:
        for batches in gathered(read, HITS_PER_QUERY):
            if "url_hostname" in self._hits.words:
                self._hostname.look_up(database, batches)
            given = self._hits.table(batches)
            found = self._hits.run(database, given)
            yield pa.table(
                {
                    "position": pa.chunked_array(batch["position"] for batch in batches),
                    **{name: given[name] for name in _PASSED_ON},
                    # Copied, since any column of DuckDB's keeps all the others in memory.
                    **{name: found[name].combine_chunks() for name in (*_FROM_SQL, "exclusion")},
                    # Hashed here, since DuckDB's calls of Python cost as much again, and hold the GIL.
                    "key_hash": farm_fingerprint(found["event_key"]),
                    "session_id": pa.chunked_array(map(_session_ids, batches)),
                }
            )


def _session_ids(batch: Columns) -> pa.Array:
    """As in sql/03_hits.sql, but once for each session."""
    different, indices = distinct(
        pa.table([batch["user_pseudo_id"], batch["param_ga_session_id"]], ["user", "id"])
    )
    texts = pc.binary_join_element_wise(different["user"], different["id"].cast(pa.string()), "|")
    return farm_fingerprint(texts).take(indices)


def _named(fields: Iterable[pa.Field], words: frozenset[str]) -> pa.Schema:
    """The fields, and the fields of structs, that are among the words."""
    return pa.schema(
        field.with_type(pa.struct(_named(field.type, words))) if pa.types.is_struct(field.type) else field
        for field in fields
        if field.name in words
    )


def _parameters_in(slots: Collection[str]) -> pa.Field:
    """`event_params`, with just these slots of each value."""

    def if_wanted(node: nested.Node) -> pa.Field | None:
        return node.field if node.field.name in slots or node.field.name not in SLOTS else None

    return nested.rewrite([EVENTS.field("event_params")], if_wanted).field(0)
