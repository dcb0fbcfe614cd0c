"""Taking nested Arrow arrays apart and putting them together, copying as little as possible."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakehaul.lake.dictionaries import TEXT

Columns = dict[str, pa.Array]
Numbers = Any
"""A NumPy array."""


class Lists:
    """A list column as offsets into its entries. A NULL list is an empty one, as in BigQuery."""

    def __init__(self, column: pa.Array) -> None:
        self._sizes = pc.list_value_length(column).fill_null(0).to_numpy()
        self._offsets = _offsets(self._sizes)
        self.values = column.flatten()

    def __len__(self) -> int:
        return len(self._sizes)

    def rows(self) -> Numbers:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self._sizes)

    def places(self) -> Numbers:
        """The place of each entry in its list, from 0."""
        return np.arange(len(self.values)) - np.repeat(self._offsets[:-1], self._sizes)

    def holding(self, values: pa.Array) -> pa.Array:
        """The column with other values in its entries."""
        return _list_array(self._offsets, values)

    def only(self, rows: Numbers, entries: Numbers = True) -> "Lists":
        """Just these rows, with just these of their entries."""
        keep = entries if rows.all() and entries is not True else np.repeat(rows, self._sizes) & entries
        sizes = np.diff(_offsets(keep)[self._offsets])[rows]
        return Lists(_list_array(_offsets(sizes), kept(self.values, keep)))


def columns_of(table: pa.Table) -> Columns:
    chunked = dict(zip(table.column_names, table.columns, strict=True))
    return {name: c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for name, c in chunked.items()}


def rebuilt(fields: Columns, like: pa.Array | None = None) -> pa.Array:
    """A struct of these fields, NULL where `like` is."""
    mask = like.is_null() if like is not None and like.null_count else None
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)


def kept(values: pa.Array, keep: Numbers, mask: pa.Array | None = None) -> pa.Array:
    """`values.filter(keep)`. Arrow's own is several times slower on nested columns, which it takes row by row."""
    mask = pa.array(keep) if mask is None else mask
    if pa.types.is_list(values.type):
        lists = Lists(values).only(keep)
        return lists.holding(lists.values)
    if values.null_count == len(values):
        return values.slice(0, mask.true_count)
    if not pa.types.is_struct(values.type):
        return values.filter(mask)
    fields = {name: kept(values.field(name), keep, mask) for name in values.type.names}
    nulls = values.is_null().filter(mask) if values.null_count else None
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=nulls)


def decoded(values: pa.Array) -> pa.Array:
    """Without dictionaries, in its fields too."""
    if pa.types.is_struct(values.type):
        return rebuilt({name: decoded(values.field(name)) for name in values.type.names}, like=values)
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def encoded(values: pa.Array) -> pa.Array:
    """With text as dictionaries, in its fields too."""
    if pa.types.is_struct(values.type):
        return rebuilt({name: encoded(values.field(name)) for name in values.type.names}, like=values)
    if not pa.types.is_string(values.type):
        return values
    return pa.nulls(len(values), TEXT) if values.null_count == len(values) else values.dictionary_encode()


def mapped(text: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Text with `change` applied once to each different value."""
    text = text.dictionary_encode()
    return encoded(change(text.dictionary)).take(text.indices)


def distinct(table: pa.Table) -> tuple[Columns, pa.Array]:
    """The table's different rows, decoded, and for each row, which of those it equals."""
    codes, count = np.zeros(len(table), np.int64), 1
    for column in table.flatten().columns:
        if column.null_count < len(column):
            if count * (len(table) + 1) >= 2**63:
                codes, count = _numbered(pa.chunked_array([codes]))
            own, different = _numbered(column)
            codes, count = codes * different + own, count * different
    indices = pa.array(codes).dictionary_encode().indices
    # Values are numbered as they first appear, so the highest number so far rises at each new one.
    is_first = np.diff(np.maximum.accumulate(indices.to_numpy()), prepend=-1) > 0
    return {name: decoded(values) for name, values in columns_of(table.filter(is_first)).items()}, indices


def _numbered(values: pa.ChunkedArray) -> tuple[Numbers, int]:
    """A number for each value, NULL too, and how many different ones there are."""
    if not len(values):
        return np.zeros(0, np.int64), 0
    chunks = values.dictionary_encode().unify_dictionaries().chunks
    count = len(chunks[0].dictionary)
    codes = np.concatenate([chunk.indices.fill_null(count).to_numpy() for chunk in chunks], dtype=np.int64)
    return codes, count + bool(values.null_count)


def repeated(values: Numbers) -> Numbers:
    """Which values occur more than once."""
    ordered = np.sort(values)
    return among(pa.array(values), pa.array(ordered[1:][ordered[1:] == ordered[:-1]]))


def among(values: pa.Array, others: pa.Array) -> Numbers:
    return pc.is_in(values, others).to_numpy(zero_copy_only=False)


def _offsets(sizes: Numbers) -> Numbers:
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def _list_array(offsets: Numbers, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets, values, type=pa.list_(pa.field("element", values.type)))
