"""Building a day of `<source>_events` on DuckDB and Arrow.

Sorting wide rows is what makes one query slow, so here they are never sorted. Duplicates, ids and
numbers are decided first, on a few narrow columns (dedupe.py). Then the wide rows stream through
once and meet their verdicts by position, and DuckDB sees only the columns that a rule reads.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from lakehaul.config.ga4 import Ga4Settings
from lakehaul.core.partitions import Partition
from lakehaul.engines.duckdb.context import BuildContext
from lakehaul.packages.ga4 import domains, layout, parameters
from lakehaul.packages.ga4.fast_path.arrays import Columns, columns_of, decoded, mapped, rebuilt
from lakehaul.packages.ga4.fast_path.dedupe import Deduplicator, KeptRows
from lakehaul.packages.ga4.fast_path.flatten import Flattener
from lakehaul.packages.ga4.fast_path.shards import Shard
from lakehaul.packages.ga4.fast_path.stages import Stages, gathered
from lakehaul.packages.ga4.rules import Rules, exclusions
from lakehaul.sources.ga4.schema import EVENTS
from lakehaul.transform.engine import DataError
from lakehaul.transform.models import Streams

ROWS_PER_QUERY = 120_000
STREAM_BYTES = 750 * 10**6
"""About what a stream of wide rows and its writer hold."""
_MINUTE = 60_000_000


class Builder:
    """Holds a source's translated SQL, for all the days of a run."""

    def __init__(self, source: str, settings: Ga4Settings) -> None:
        rules = Rules(source, settings, in_fast_path=True)
        self._input, self._reasons = f"raw.{source}_events", ["duplicate", *exclusions(settings)]
        self._flattener, self._layout = Flattener(settings), layout.events(settings)
        self._deduplicator = Deduplicator(rules, self._flattener)
        self._schema: pa.Schema | None = None

        def wanted(*prefixes: str) -> list[str]:
            return [name for name in layout.ingredients(self._layout) if name.startswith(prefixes)]

        click_ids = [f"url_id_{name}" for name in parameters.click_ids(settings)]
        self._page = Stages(rules, "page", [*wanted("url_"), *click_ids])
        self._clock = Stages(rules, "clock", ["date_local", "hour_local", "minute_local", "utc_offset"])
        self._traffic = Stages(
            rules, "traffic", wanted("credited_", "accepted_", "click_id_", "traffic_correction")
        )

    def __call__(self, context: BuildContext) -> Streams:
        day, database = context.day, context.connection
        table, versions = context.raw(self._input)
        version, earlier = (versions.get(Partition.of_day(day - timedelta(ago))) for ago in (0, 1))
        today, before = (Shard.of(context.store, table, found) for found in (version, earlier))
        with ThreadPoolExecutor(1) as aside:
            schema = aside.submit(self._schema_of, database, day, Shard(context.store))
            kept_rows = self._deduplicator(database, day, today, before)

        raw, rows = version.rows if version else 0, len(kept_rows.hits)
        counts = {"kept": rows} | {reason: kept_rows.dropped[reason] for reason in self._reasons}
        if raw != sum(counts.values()):
            raise DataError(
                f"Raw has {raw} events on {day}, but the build found {counts}. Run `lakehaul verify`."
            )

        shares = today.shares(at_most=max(1, context.memory // STREAM_BYTES))
        streams = [self._events(database, day, share, kept_rows) for share in shares]
        return Streams(schema.result(), streams, {"raw": raw} | counts, rows, sized=True)

    def _schema_of(self, database: DuckDBPyConnection, day: date, no_rows: Shard) -> pa.Schema:
        if self._schema is None:
            self._schema = next(self._events(database, day, no_rows, KeptRows.none())).schema
        return self._schema

    def _events(
        self, database: DuckDBPyConnection, day: date, shard: Shard, kept_rows: KeptRows
    ) -> Iterator[pa.RecordBatch]:
        def read() -> Iterator[Columns]:
            done = None
            for start, batch in shard.read(EVENTS, encoded=True):
                done = np.count_nonzero(kept_rows.keep[:start]) if done is None else done
                keep = kept_rows.keep[start : start + len(batch)]
                decided = kept_rows.hits.slice(done, np.count_nonzero(keep))
                done += len(decided)
                yield {
                    **self._flattener.columns(batch, keep),
                    **columns_of(decided),
                    "event_date": pa.repeat(day, len(decided)),
                }
                del batch

        for batches in gathered(read(), ROWS_PER_QUERY):
            minutes = [pc.multiply(pc.divide(b["event_timestamp"], _MINUTE), _MINUTE) for b in batches]
            self._clock.look_up(database, batches, [{"event_timestamp": minute} for minute in minutes])
            self._page.look_up(database, batches)
            for batch in batches:
                batch |= _times(batch) | {"url_site": mapped(batch["url_hostname"], _sites)}
            self._traffic.look_up(database, batches)
            del batch
            while batches:
                yield self._laid_out(batches.pop(0))

    def _laid_out(self, columns: Columns) -> pa.RecordBatch:
        def column(parts: str | dict[str, str]) -> pa.Array:
            if isinstance(parts, str):
                return columns[parts]
            return rebuilt({field: columns[part] for field, part in parts.items()})

        return pa.record_batch({name: column(parts) for name, parts in self._layout.items()})


def _times(batch: Columns) -> Columns:
    """sql/11_time.sql."""
    micros = batch["event_timestamp"]
    in_minute = pc.subtract(micros, pc.multiply(pc.divide(micros, _MINUTE), _MINUTE))
    digits = pc.add(in_minute, 10**8).cast(pa.string())  # a leading 1 keeps the zeros
    seconds = pc.binary_replace_slice(pc.binary_replace_slice(digits, 3, 3, "."), 0, 1, "")
    return {
        "timestamp_utc": micros.cast(pa.timestamp("us", "UTC")),
        "timestamp_local": pc.binary_join_element_wise(
            decoded(batch["minute_local"]), seconds, decoded(batch["utc_offset"]), ""
        ),
    }


def _sites(hostnames: pa.Array) -> pa.Array:
    return pa.array(map(domains.site_of, hostnames.to_pylist()), pa.string())
