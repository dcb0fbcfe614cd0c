"""Streaming Parquet in and out of a store, in memory that does not depend on the file's size or shape.

A loop's variable would keep a large chunk while the next is made, so the loops that chunks pass through delete it.
"""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakehaul.core import nested
from lakehaul.core.errors import LakehaulError
from lakehaul.lake import dictionaries, schemas
from lakehaul.lake.checksums import Checksummed
from lakehaul.lake.encoding import PORTABLE, compact
from lakehaul.lake.encoding import Encoding as Encoding
from lakehaul.lake.store import Store
from lakehaul.lake.versions import DataFile

CHUNK_BYTES = 16 * 2**20
CHUNK_ROWS = 16_384
ROW_GROUP_BYTES = 64 * 2**20
"""As Arrow. A writer holds one row group at a time."""
_FIRST_CHUNK_ROWS = 64


@contextmanager
def opened(store: Store, key: str, size: int, *, encoded: bool = False) -> Iterator[pq.ParquetFile]:
    with store.reader(key, size) as source:
        try:
            yield _for_streaming(source, encoded=encoded, remote=store.folder is None)
        except (pa.ArrowException, OSError) as error:
            raise LakehaulError(
                f"{store.url(key)} is cut short, damaged or not Parquet ({str(error).strip()}). Replace the file."
            ) from error


def footer(store: Store, key: str, size: int) -> pq.FileMetaData:
    with opened(store, key, size) as file:
        return file.metadata


def read(
    store: Store,
    key: str,
    size: int,
    *,
    columns: Sequence[str] | None = None,
    row_groups: Sequence[int] | None = None,
    encoded: bool = False,
) -> Iterator[pa.RecordBatch]:
    """The file in chunks of a few megabytes. `columns` may name fields, as `geo.city`; absent ones are left out.

    If `encoded`, text that repeats comes as dictionaries.
    """
    with opened(store, key, size, encoded=encoded) as file:
        # A chunk that ends within a row group leaves its dictionaries with values that a writer has to weed out.
        limit, most_rows = (5 * CHUNK_BYTES, 8 * CHUNK_ROWS) if encoded else (CHUNK_BYTES, CHUNK_ROWS)
        rows = _FIRST_CHUNK_ROWS
        columns = None if columns is None else list(_as_spelt(file.schema_arrow, columns))
        for index in range(file.num_row_groups) if row_groups is None else row_groups:
            # The footer's sizes say little of long strings that a dictionary holds once, so they only
            # set a ceiling. Below it, each chunk is sized by the one before.
            group = file.metadata.row_group(index)
            most = max(1, min(most_rows, limit * group.num_rows // max(1, group.total_byte_size)))
            for chunk in file.iter_batches(min(rows, most), [index], columns, use_threads=False):
                rows = min(most, rows_in(limit, chunk), 128 * rows)
                file.reader.set_batch_size(rows)
                yield chunk
                del chunk


def read_as(
    store: Store,
    key: str,
    size: int,
    schema: pa.Schema,
    from_folder: Mapping[str, object],
    *,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.RecordBatch]:
    """A table's file with exactly these columns, among them any that its folder's name holds."""
    wanted = [path for path in (schema.names if columns is None else columns) if path not in from_folder]
    values = {f.name: pa.scalar(from_folder[f.name], f.type) for f in schema if f.name in from_folder}
    return with_folder_keys(read(store, key, size, columns=wanted), schema, values)


def with_folder_keys(
    chunks: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    values: Mapping[str, pa.Scalar],
    *,
    encoded: bool = False,
) -> Iterator[pa.RecordBatch]:
    """The chunks as `schema`. The values from `key=value` folders fill the columns that they lack or leave NULL."""
    for chunk in chunks:
        for name, value in values.items():
            if name in chunk.schema.names and chunk.column(name).null_count == len(chunk):
                chunk = chunk.drop_columns(name)
            if name not in chunk.schema.names:
                chunk = chunk.append_column(name, pa.repeat(value, len(chunk)))
        yield schemas.conform(chunk, dictionaries.like(schema, chunk.schema) if encoded else schema)


def write(
    store: Store,
    key: str,
    schema: pa.Schema,
    chunks: Iterator[pa.RecordBatch],
    encoding: Encoding | None = None,
) -> DataFile:
    """Write one file, as small as may be unless `encoding` is given. It does not appear if `chunks` raises."""
    first, rows = next(filter(None, chunks), None), 0
    options = {**PORTABLE, **(encoding or compact(store, schema, first))}
    held_as = dictionaries.like(schema, first.schema) if first else schema
    with store.writer(key) as upload:
        sink = Checksummed(upload)
        # pyarrow encodes without the GIL, so writers run side by side. It takes the GIL for each write.
        buffered = pa.output_stream(sink, buffer_size=2**22)
        with buffered, pq.ParquetWriter(buffered, held_as, store_schema=False, **options) as writer:
            writer.add_key_value_metadata(_stored(schema))
            given = map(dictionaries.conform, chain([first] if first else [], chunks), repeat(held_as))
            for group in _row_groups(chain.from_iterable(given)):
                writer.write_table(group)
                rows += len(group)
                del group
        return DataFile(name=key.rpartition("/")[2], rows=rows, size=upload.tell(), checksum=sink.checksum)


def _row_groups(chunks: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """A chunk that fills a row group has one to itself, since joining dictionaries copies every column."""
    group: list[pa.RecordBatch] = []
    size = 0
    for chunk in chunks:
        if (own := chunk.nbytes) >= ROW_GROUP_BYTES and group:
            yield dictionaries.row_group(group)
            group = []
        group.append(chunk)
        del chunk
        if (size := size + own) >= ROW_GROUP_BYTES:
            yield dictionaries.row_group(group)
            group, size = [], 0
    if group:
        yield dictionaries.row_group(group)


def _stored(schema: pa.Schema) -> dict[bytes, bytes]:
    """What pyarrow's `store_schema` keeps in a footer, but of this schema and not of how the chunks were held."""
    return {**(schema.metadata or {}), b"ARROW:schema": base64.b64encode(schema.serialize())}


def rows_in(size: int, like: pa.RecordBatch) -> int:
    """How many rows such as these fit in `size` bytes: at least one."""
    return max(1, size * len(like) // max(1, int(like.nbytes)))


def _for_streaming(source: Any, *, encoded: bool, remote: bool) -> pq.ParquetFile:
    """Unless it is given a buffer, pyarrow reads all of a row group before it decodes the first row."""
    options = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False}
    file = pq.ParquetFile(source, buffer_size=2**16, **options)
    if encoded:
        options["read_dictionary"] = dictionaries.repeating(file.metadata)
        file = pq.ParquetFile(source, metadata=file.metadata, buffer_size=2**16, **options)
    if not remote:
        return file
    # Few large requests, which is worth holding a row group for unless it is huge.
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if all(group.total_byte_size <= 4 * ROW_GROUP_BYTES for group in groups):
        return pq.ParquetFile(source, metadata=file.metadata, **options | {"pre_buffer": True})
    buffer = max(2**16, min(CHUNK_BYTES, 2 * ROW_GROUP_BYTES // file.metadata.num_columns))
    return pq.ParquetFile(source, metadata=file.metadata, buffer_size=buffer, **options)


def _as_spelt(fields: pa.Schema | pa.StructType, paths: Sequence[str]) -> Iterator[str]:
    """The paths that are among these fields, in the case that the file has them."""
    whole = schemas.spellings(fields.names, paths)
    below: dict[str, list[str]] = {}
    for path in paths:
        if path in whole:
            yield whole[path]
        elif "." in path:
            parent, _, rest = path.partition(".")
            below.setdefault(parent, []).append(rest)
    for parent, spelt in schemas.spellings(fields.names, list(below)).items():
        kind, rests, prefix = fields.field(spelt).type, below[parent], f"{spelt}."
        if nested.is_list(kind):
            kind, prefix = kind.value_type, f"{prefix}list.element."
        yield from (prefix + rest for rest in (_as_spelt(kind, rests) if pa.types.is_struct(kind) else rests))
