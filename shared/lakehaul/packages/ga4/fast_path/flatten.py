"""The first stage (sql/01_export.sql) in Arrow: one pass over the keys, where SQL makes one per parameter."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakehaul.config.ga4 import Ga4Settings
from lakehaul.packages.ga4 import parameters, patterns
from lakehaul.packages.ga4.cleaning import PLAIN_COLUMNS, TYPES, cleaning, needs_cleaning, type_of
from lakehaul.packages.ga4.fast_path.arrays import (
    Columns,
    Lists,
    Numbers,
    decoded,
    encoded,
    kept,
    mapped,
    rebuilt,
)
from lakehaul.packages.ga4.parameters import Parameter
from lakehaul.sources.ga4.schema import EVENTS

SLOTS = EVENTS.field("event_params").type.value_type.field("value").type.names


class UnreadSlotError(Exception):
    """A parameter's value is in none of the slots that were read."""


class Flattener:
    def __init__(self, settings: Ga4Settings) -> None:
        self._built_in = parameters.built_in(settings)
        self._excluding = parameters.excluding(settings)
        self._event = parameters.custom(settings.event_params)
        self._user = parameters.custom(settings.user_properties)
        self._item = parameters.custom(settings.item_params)
        self._stripping = patterns.stripping(settings.strip_url_params)

    def first_slots(self, keys: Collection[str]) -> set[str]:
        """Where `narrow` looks first."""
        wanted = [parameter for parameter in self._built_in if parameter.key in keys] + self._excluding
        return {_READERS[parameter.type][0][0] for parameter in wanted}

    def narrow(self, batch: pa.RecordBatch, keys: Collection[str]) -> Columns:
        """The batch's columns uncleaned, and those of `exclude_when`, and just these of the built-in parameters."""
        wanted = [parameter for parameter in self._built_in if parameter.key in keys]
        found = _Pivot(batch.column("event_params"), wanted + self._excluding)
        columns = {name: batch.column(name) for name in batch.schema.names if name in PLAIN_COLUMNS}
        columns |= {parameter.column: found[parameter] for parameter in self._excluding}
        return columns | {"url" if p.key == "page_location" else f"param_{p.key}": found[p] for p in wanted}

    def columns(self, batch: pa.RecordBatch, keep: Numbers) -> Columns:
        """Every column of the stage, for the rows to keep."""
        found = _Pivot(batch.column("event_params"), self._built_in + self._event, keep)
        if not keep.all():
            names = [*PLAIN_COLUMNS, "user_properties", "items"]
            batch = pa.RecordBatch.from_struct_array(kept(batch.select(names).to_struct_array(), keep))
        columns = {name: self._exported(batch.column(name), EVENTS.field(name)) for name in PLAIN_COLUMNS}
        for parameter in self._built_in:
            columns[f"param_{parameter.key}"] = self._cleaned(
                values := found[parameter], parameter, parameter.type
            )
            if parameter.key == "page_location":
                columns["url"] = values
        columns |= self._split(found, self._event, "params_custom", "other_params")
        properties = _Pivot(batch.column("user_properties"), self._user)
        columns |= self._split(properties, self._user, "user_properties", "other_user_properties")
        items = Lists(batch.column("items"))
        item = dict(zip(items.values.type.names, items.values.flatten(), strict=True))
        found = _Pivot(item.pop("item_params"), self._item)
        item = {name: self._exported(values, items.values.type.field(name)) for name, values in item.items()}
        item |= self._split(found, self._item, "params_custom", "other_params")
        return columns | {
            "items": items.holding(rebuilt({"item_number": pa.array(items.places() + 1)} | item))
        }

    def _split(self, found: "_Pivot", custom: Sequence[Parameter], promoted: str, others: str) -> Columns:
        """A struct of the custom parameters, if there are any, and a list of those that are not promoted."""
        fields = {p.column: self._cleaned(found[p], p, p.type) for p in custom}
        rest = found.others()
        value = self._exported(rest.values.field("value"), rest.values.type.field("value"))
        entries = rebuilt({"key": rest.values.field("key"), "value": value})
        return ({promoted: rebuilt(fields)} if fields else {}) | {others: rest.holding(entries)}

    def _exported(self, values: pa.Array, field: pa.Field) -> pa.Array:
        if values.null_count == len(values) or not needs_cleaning(field, bool(self._stripping)):
            return values
        if pa.types.is_struct(field.type):
            return rebuilt({f.name: self._exported(values.field(f.name), f) for f in field.type}, like=values)
        return self._cleaned(values, field.name, type_of(field))

    def _cleaned(self, values: pa.Array, what: str | Parameter, kind: str | None) -> pa.Array:
        rule = cleaning(what, kind) if values.null_count < len(values) else None
        if rule == "money":
            return pc.if_else(pc.is_nan(values), 0.0, values)
        if rule == "id":
            return mapped(
                values, lambda ids: pc.if_else(pc.is_in(ids, pa.array(["(not set)", ""])), None, ids)
            )
        return mapped(values, self._stripped) if rule == "url" and self._stripping else values

    def _stripped(self, urls: pa.Array) -> pa.Array:
        for pattern, replacement in self._stripping:
            urls = pc.replace_substring_regex(urls, pattern, replacement)
        return urls


class _Pivot:
    """Where, in lists of keys and values, each row has the first of each wanted key."""

    def __init__(self, column: pa.Array, wanted: Sequence[Parameter], keep: Numbers = None) -> None:
        """Leaving out rows here, by `keep`, spares copying all their neighbours' parameters."""
        self._lists = lists = Lists(column)
        self._keep = np.ones(len(column), bool) if keep is None else keep
        keys, values = lists.values.flatten()
        self._slots = dict(zip(values.type.names, values.flatten(), strict=True))
        keys, rows = keys.dictionary_encode(), len(column)
        present = sorted({p.key for p in wanted}.intersection(keys.dictionary.to_pylist()))
        # Each key that is present has a line of `places`. The others, and NULL, share the last one.
        lines = pc.index_in(keys.dictionary, pa.array(present, pa.string())).fill_null(len(present))
        starts = np.append(lines, np.int32(len(present))) * np.int32(rows)
        starts = starts.take(keys.indices.fill_null(len(lines)).to_numpy())
        self._is_other = starts == len(present) * rows
        starts += lists.rows()
        # Backwards, since of the entries that have the same place it takes the last.
        places = pc.inverse_permutation(pa.array(starts[::-1]), max_index=(len(present) + 1) * rows)
        last = pa.scalar(len(keys) - 1, pa.int32())
        self._places = {key: pc.subtract(last, places.slice(n * rows, rows)) for n, key in enumerate(present)}
        if not self._keep.all():
            mask = pa.array(self._keep)
            self._places = {key: found.filter(mask) for key, found in self._places.items()}
        kept_rows = np.count_nonzero(self._keep)
        self._nulls = {name: encoded(pa.nulls(kept_rows, kind)) for name, kind in TYPES.items()}

    def __getitem__(self, parameter: Parameter) -> pa.Array:
        if (indices := self._places.get(parameter.key)) is None:
            return self._nulls[parameter.type]
        (first, _), *fallbacks = _READERS[parameter.type]
        values = self._slots[first].take(indices)
        for name, convert in fallbacks:
            if values.null_count == indices.null_count:
                break
            if (slot := self._slots.get(name)) is None:
                raise UnreadSlotError
            if slot.null_count == len(slot):
                continue
            if (other := slot.take(indices)).null_count < len(other):
                values, other = decoded(values), decoded(other).dictionary_encode()
                converted = pa.array(map(convert, other.dictionary.to_pylist()), values.type)
                values = pc.coalesce(values, converted.take(other.indices))
        return encoded(values)

    def others(self) -> Lists:
        return self._lists.only(self._keep, self._is_other)


def _float_as_text(number: float) -> str:
    """As BigQuery casts it."""
    return short if float(short := f"{number:.15g}") == number else f"{number:.17g}"


def _in_range(number: float) -> int | None:
    return int(number) if -(2**63) <= number < 2**63 and number == int(number) else None


def _text_as_int(text: str) -> int | None:
    return _in_range(int(text)) if re.fullmatch(patterns.NUMBERS["int"], text) else None


def _text_as_float(text: str) -> float | None:
    return float(text) if re.fullmatch(patterns.NUMBERS["float"], text) else None


# The slots that each type is read from, in order.
_READERS: dict[str, list[tuple[str, Callable[[Any], Any]]]] = {
    "string": [
        ("string_value", str),
        ("int_value", str),
        ("double_value", _float_as_text),
        ("float_value", _float_as_text),
    ],
    "int": [
        ("int_value", int),
        ("string_value", _text_as_int),
        ("double_value", _in_range),
        ("float_value", _in_range),
    ],
    "float": [
        ("double_value", float),
        ("float_value", float),
        ("int_value", float),
        ("string_value", _text_as_float),
    ],
}
