"""Which rows of a day stay, and their ids and numbers, decided on narrow columns (stages 3 to 9)."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from lakehaul.core.concurrency import CORES, parallel_map
from lakehaul.lake import schemas
from lakehaul.packages.ga4.fast_path.arrays import Columns, Numbers, columns_of, repeated
from lakehaul.packages.ga4.fast_path.flatten import Flattener
from lakehaul.packages.ga4.fast_path.hits import DECIDED, HitReader
from lakehaul.packages.ga4.fast_path.numbers import numbered
from lakehaul.packages.ga4.fast_path.shards import Shard, within
from lakehaul.packages.ga4.fast_path.stages import Stages, gathered
from lakehaul.packages.ga4.rules import Rules
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.transform.engine import DataError

TWINS_PER_QUERY = 20_000
ROWS_PER_SORT = 1_500_000


@dataclass(frozen=True)
class KeptRows:
    keep: Numbers
    """For each raw row, whether it stays."""
    hits: pa.Table
    """The decided columns of the rows that stay, in the order of raw."""
    dropped: Counter[str]

    @classmethod
    def none(cls) -> Self:
        types = DECIDED | dict.fromkeys(("event_id", "hit_number", "page_number"), pa.int64())
        return cls(np.zeros(0, bool), pa.schema(types).empty_table(), Counter())


class Deduplicator:
    def __init__(self, rules: Rules, flattener: Flattener) -> None:
        self._hits = HitReader(rules, flattener)
        self._content = Stages(rules, "content", ["content", "event_bundle_sequence_id"])
        self._remainder = Stages(rules, "remainder", ["remainder"])
        self._duplicates = Stages(rules, "duplicates", ["position", "content", "event_hash", "drop_reason"])
        self._ids = Stages(rules, "ids", ["position", "event_id"])

    def __call__(self, database: DuckDBPyConnection, day: date, today: Shard, before: Shard) -> KeptRows:
        hits, dropped = self._survivors(database, day, today)
        keep = np.zeros(today.rows, bool)
        keep[hits["position"]] = True
        days = [hits]
        if before.rows:
            sessions = pc.unique(hits["param_ga_session_id"]).drop_null()
            days.append(self._survivors(database, day - timedelta(1), before, sessions)[0])
        hits = pa.table({name: hits[name] for name in ("event_id", *DECIDED)} | numbered(days))
        return KeptRows(keep, hits, dropped)

    def _survivors(
        self, database: DuckDBPyConnection, day: date, shard: Shard, sessions: pa.Array | None = None
    ) -> tuple[pa.Table, Counter[str]]:
        """The rows that stay, with their ids. `sessions` limits them to these values of `ga_session_id`.

        The stages about twins and collisions change nothing for a row whose hash is unique, so they get only the rest.
        """
        hits = self._hits(database, day, shard, sessions)
        event_hash = hits["key_hash"].to_numpy().copy()
        stays = hits["exclusion"].is_null().to_numpy().copy()
        dropped = _counted(hits["exclusion"])
        contents = pa.table({"position": pa.array([], pa.int64()), "content": pa.array([], pa.string())})
        if (twins := repeated(event_hash)).any():
            compared = self._compare(database, shard, hits.filter(twins))
            event_hash[twins], stays[twins] = compared["event_hash"], compared["drop_reason"].is_null()
            dropped["duplicate"] = _counted(compared["drop_reason"])["duplicate"]
            contents = compared.select(contents.column_names)
        # A column at a time, so that the day is never held twice.
        columns = {name: hits[name] for name in hits.column_names if name not in ("key_hash", "exclusion")}
        del hits
        hits = pa.table({name: columns.pop(name).filter(stays) for name in list(columns)})
        event_id = event_hash[stays]
        if twins.any() and (alike := repeated(event_id)).any():
            given = hits.filter(alike).append_column("event_hash", [event_id[alike]])
            given = given.append_column("drop_reason", pa.nulls(len(given), pa.string()))
            event_id[alike] = self._ids.run(database, given.join(contents, "position")).sort_by("position")[
                "event_id"
            ]
            if repeated(event_id).any():
                raise DataError(f"The event ids of {day} are not unique, so the table stays as it was.")
        return hits.append_column("event_id", [event_id]), dropped

    def _compare(self, database: DuckDBPyConnection, shard: Shard, twins: pa.Table) -> pa.Table:
        """The verdicts on these rows, in the same order."""
        twins = self._digested(database, self._content, shard, twins)
        # The rest of the row is read only where content and delivery leave a tie.
        delivery = twins["event_bundle_sequence_id"].cast(pa.string()).fill_null("")
        ties = (
            pc.binary_join_element_wise(twins["content"], delivery, "").combine_chunks().dictionary_encode()
        )
        remainder = pa.nulls(len(twins), pa.string())
        if (tied := repeated(ties.indices.to_numpy())).any():
            found = self._digested(database, self._remainder, shard, twins.filter(tied))["remainder"]
            remainder = pc.replace_with_mask(remainder, tied, found.combine_chunks())
        groups = _split(twins.append_column("remainder", remainder), twins["key_hash"])
        return pa.concat_tables(self._duplicates.run(database, group) for group in groups).sort_by("position")

    def _digested(
        self, database: DuckDBPyConnection, stage: Stages, shard: Shard, twins: pa.Table
    ) -> pa.Table:
        """The rows with the columns of a stage that needs them as exported."""
        positions = twins["position"].to_numpy()
        schema = pa.schema(field for field in EVENTS if field.name in stage.words)

        def read(share: Shard) -> Iterator[Columns]:
            for start, batch in share.read(schema, encoded=True):
                found = within(positions, start, len(batch))
                rows = schemas.conform(batch.take(positions[found.start : found.stop] - start), schema)
                del batch
                yield {
                    **{name: rows[name] for name in schema.names if not pa.types.is_nested(rows[name].type)},
                    **columns_of(twins.slice(found.start, len(found))),
                    "raw_event": rows.to_struct_array(),
                    "has_twin": pa.repeat(True, len(rows)),
                }

        def digest(share: Shard) -> list[pa.Table]:
            return [
                stage.run(database, stage.table(group)) for group in gathered(read(share), TWINS_PER_QUERY)
            ]

        digests = pa.concat_tables(chain(*parallel_map(digest, shard.holding(positions).shares(), CORES)))
        for name in stage.columns:
            twins = twins.append_column(name, digests[name])
        return twins


def _split(table: pa.Table, hashes: pa.ChunkedArray) -> Iterator[pa.Table]:
    """Groups small enough to sort in memory. Rows with the same hash stay together."""
    count = len(table) // ROWS_PER_SORT + 1
    groups = hashes.to_numpy() % count
    return (table.filter(groups == group) if count > 1 else table for group in range(count))


def _counted(reasons: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in reasons.drop_null().value_counts().to_pylist()})
