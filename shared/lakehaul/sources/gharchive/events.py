"""Blocks of JSON lines as Arrow.

A sound block in today's format is stripped of what is not kept, and Arrow parses the rest.
Any other is mended line by line first.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from lakehaul.sources.gharchive import formats, salvage
from lakehaul.sources.gharchive.blocks import unglue, without_nul_runs
from lakehaul.sources.gharchive.formats import Lines
from lakehaul.sources.gharchive.hours import BadHourError
from lakehaul.sources.gharchive.schema import raw_schema

GROUP_BYTES = 2**24
"""Blocks go to Arrow in groups, since each call has a cost of its own."""
MAX_UNREADABLE = 10_000
MAX_UNREADABLE_BYTES = 64 * 2**20

# It passes over what holds no record in one step, however much there is.
_LINE = re.compile(rb"[^ \t\r\n,\[\]].*")


class Parser:
    """For one hour. `records` is counted from the text, apart from the rows, so the audit can compare them."""

    def __init__(self, keep_payload: bool) -> None:
        self._keep_payload, self._schema = keep_payload, raw_schema(keep_payload)
        self.records = 0
        self.unreadable: list[bytes] = []
        self._unreadable_bytes = 0

    def parse(self, blocks: Iterable[bytes]) -> Iterator[pa.Table]:
        group: list[tuple[bytes, Lines | None]] = []
        size = 0
        for block in blocks:
            group.append((block, formats.stripped(block, self._keep_payload)))
            if (size := size + len(block)) >= GROUP_BYTES:
                yield from self._parse(group)
                group, size = [], 0
        yield from self._parse(group)
        if self.unreadable and len(self.unreadable) == self.records:
            raise BadHourError("holds no event: it should be UTF-8 JSON, one event a line")

    def _parse(self, group: Sequence[tuple[bytes, Lines | None]]) -> Iterator[pa.Table]:
        if (table := self._sound([lines for _, lines in group])) is not None:
            yield table
            return
        for block, lines in group:
            table = self._sound([lines])
            yield self._mended(block) if table is None else table

    def _sound(self, stripped: Sequence[Lines | None]) -> pa.Table | None:
        if len(parts := list(filter(None, stripped))) < len(stripped):
            return None
        try:
            table = self._table(b"".join(part.text for part in parts))
            table.validate(full=True)  # not every version of the parser checks UTF-8
        except pa.ArrowException:
            return None
        typed = pc.all(pc.ends_with(table["type"], "Event"), skip_nulls=False, min_count=0).as_py()
        if not typed or table["id"].null_count or table["created_at"].null_count:
            return None
        self.records += sum(part.events for part in parts)
        return table

    def _mended(self, block: bytes) -> pa.Table:
        events = []
        for line in _LINE.findall(without_nul_runs(block.removeprefix(codecs.BOM_UTF8))):
            if event := formats.decode(line, self._keep_payload):
                self.records += 1
                events.append(event)
                continue
            for part in unglue(line).split(b"\n"):
                for record in salvage.records(part, self._keep_payload):
                    self.records += 1
                    if isinstance(record, bytes):
                        self._set_aside(record)
                    else:
                        events.append(record)
        return self._table(formats.encode(events).text)

    def _set_aside(self, record: bytes) -> None:
        self.unreadable.append(record)
        self._unreadable_bytes += len(record)
        if len(self.unreadable) > MAX_UNREADABLE or self._unreadable_bytes > MAX_UNREADABLE_BYTES:
            raise BadHourError(
                f"has over {MAX_UNREADABLE:,} unreadable records or {MAX_UNREADABLE_BYTES >> 20} MiB of them: "
                "it should be UTF-8 JSON, one event a line"
            )

    def _table(self, lines: bytes) -> pa.Table:
        if not lines:
            return self._schema.empty_table()
        written = self._schema
        for name in ("id", "created_at"):
            written = written.set(written.get_field_index(name), pa.field(name, pa.string()))
        return pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pyarrow.json.ParseOptions(explicit_schema=written, unexpected_field_behavior="ignore"),
        ).cast(self._schema)
