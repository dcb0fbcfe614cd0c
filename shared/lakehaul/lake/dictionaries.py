"""Text that repeats, carried from a Parquet reader to a writer as dictionaries, so that neither spells it out.

It is a way to hold a chunk, not a type: a table's schema still says text.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakehaul.core import nested
from lakehaul.lake import schemas

TEXT = pa.dictionary(pa.int32(), pa.string())
_MOST_BYTES = 16 * 2**20
"""A reader keeps every different value of a row group, and copies them all into each chunk."""
_SPELT_AT_ONCE = 1024
_FIRST_LOOK = 4096
"""So many rows nearly always use all of a short dictionary."""


def repeating(footer: pq.FileMetaData) -> list[str]:
    """The Parquet paths of the text columns that take at most a few bytes a value, in every row group."""
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    return [
        leaf.path
        for index, leaf in enumerate(footer.schema)
        if leaf.logical_type.type == "STRING"
        and all(
            part.total_uncompressed_size <= min(8 * part.num_values, _MOST_BYTES)
            for part in (group.column(index) for group in groups)
        )
    ]


def like(schema: pa.Schema, given: pa.Schema) -> pa.Schema:
    """The schema with dictionaries for the text that `given` has as dictionaries, and for nothing else."""
    # Schemas that differ only in their metadata are equal, so they would be taken for each other as keys.
    return _like(schema.serialize().to_pybytes(), encoded) if (encoded := _paths(given)) else schema


@lru_cache(64)
def _like(serialized: bytes, encoded: frozenset[str]) -> pa.Schema:
    def retyped(node: nested.Node) -> pa.Field:
        kind = node.field.type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return node.field.with_type(TEXT if kind == pa.string() and node.path in encoded else kind)

    return nested.rewrite(pa.ipc.read_schema(pa.py_buffer(serialized)), retyped)


def conform(chunk: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """`schemas.conform`, in slices if that spells text out, since one long value may stand in every row."""
    is_spelt = chunk.schema != schema and _paths(chunk.schema) - _paths(schema)
    step = _SPELT_AT_ONCE if is_spelt else max(1, len(chunk))
    return (schemas.conform(chunk.slice(start, step), schema) for start in range(0, len(chunk), step))


def row_group(chunks: Sequence[pa.RecordBatch]) -> pa.Table:
    """The chunks with one dictionary for each column, of the values that their rows have and no others.

    A dictionary is written whole, so it would keep what was filtered out, such as the id of a forgotten person.
    """
    if not _paths(chunks[0].schema):
        return pa.Table.from_batches(chunks)
    table = pa.Table.from_batches(chunks)
    columns = [_without_unused(c) if any(map(_has_words, c.chunks)) else c for c in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema)


def _inside(array: pa.Array) -> list[pa.Array]:
    if isinstance(array, pa.StructArray):
        return list(map(array.field, range(array.type.num_fields)))
    return [array.values] if nested.is_list(array.type) else []


def _has_words(array: pa.Array) -> bool:
    return len(array.dictionary) > 0 if array.type == TEXT else any(map(_has_words, _inside(array)))


def _without_unused(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.type == TEXT:
        return _weeded(array) if len(array.dictionary) else array
    if not _inside(array):
        return array
    if array.offset or (nested.is_list(array.type) and len(array.flatten()) < len(array.values)):
        array = pa.concat_arrays([array])  # which leaves out what lies beyond a slice
    own, inside = array.buffers()[: array.type.num_buffers], map(_without_unused, _inside(array))
    return pa.Array.from_buffers(array.type, len(array), own, children=list(inside))


def _weeded(array: pa.DictionaryArray) -> pa.DictionaryArray:
    for indices in (array.indices[:_FIRST_LOOK], array.indices):
        is_used = pc.inverse_permutation(indices, max_index=len(array.dictionary) - 1).is_valid()
        if not is_used.false_count:
            return array
    places = pc.cumulative_sum(is_used.cast(pa.int32()), start=-1)
    return pa.DictionaryArray.from_arrays(
        places.take(array.indices), array.dictionary.filter(is_used), safe=False
    )


@lru_cache(64)
def _paths(schema: pa.Schema) -> frozenset[str]:
    return frozenset(node.path for node in nested.walk(schema) if pa.types.is_dictionary(node.field.type))
