"""A translated expression, and the pieces of DuckDB's SQL that all rules are made of."""

import itertools
import math
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from lakehaul.sql import types
from lakehaul.sql.types import Type

GENERATED = re.compile(r'"§\w+"')
"""Every column and variable of the translation has a name of its own, so that none can hide another."""
FAILURE = re.compile("«(.*)»", re.DOTALL)
"""Our own message, inside that of DuckDB's error."""
_UNKNOWN: Any = object()
_PLACEHOLDER = re.compile(r"\$(\d+)")
_NUMBERS = itertools.count()
_SHORT = 100
_SQL_TYPES = {
    "NULL": "BIGINT",
    "BOOL": "BOOLEAN",
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38, 9)",
    "STRING": "VARCHAR",
    "JSON": "VARCHAR",
    "BYTES": "BLOB",
    "DATE": "DATE",
    "TIME": "TIME",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP": "TIMESTAMPTZ",
    "INTERVAL": "INTERVAL",
}


class Invalid(Exception):
    """BigQuery would refuse it too. The message is a sentence, to which the line is added."""


class Unsupported(Exception):
    """Valid, but without a translation known to be right. The message names the construct."""


@dataclass(frozen=True)
class Value:
    sql: str
    """Safe as an operand: a name, a call, or in brackets."""
    type: Type
    constant: Any = _UNKNOWN
    """Its value in Python, where that is known."""
    is_literal: bool = False
    """A literal takes more types than other values: '2026-03-01' is a DATE where one is wanted."""
    is_whole: bool = False
    """A FLOAT64 that was an INT64, and so is finite and not tiny."""
    is_never_null: bool = False
    pieces: tuple[str, ...] = ()
    """SQL for texts that make this one when joined, passing over NULLs. An outer CONCAT takes them as they are."""
    parts: tuple["Value", ...] | None = None
    """Of a struct or an array that is written in place."""
    field_of: tuple["Value", int] | None = None
    stored_as: str = ""
    """The narrower DECIMAL of a table's column, which a plain copy of it keeps in a result."""

    def under_new_name(self) -> "Value":
        return Value(new_name(), self.type, stored_as=self.stored_as)

    @property
    def is_constant(self) -> bool:
        return self.constant is not _UNKNOWN

    @property
    def is_finite(self) -> bool:
        return self.is_whole or (isinstance(self.constant, float | Decimal) and math.isfinite(self.constant))

    @property
    def is_cheap(self) -> bool:
        """Whether it may be worked out twice."""
        is_short = len(self.sql) < _SHORT or (self.field_of is not None and self.field_of[0].is_cheap)
        return self.is_constant or (
            is_short and not re.search(r"lambda |SELECT |random\(|uuid\(|regexp_", self.sql)
        )

    @property
    def reads_columns(self) -> bool:
        return any(f"lambda {name}" not in self.sql for name in GENERATED.findall(self.sql))

    def known(self, what: str) -> Any:
        if not self.is_constant:
            raise Unsupported(f"{what} that is not a literal")
        return self.constant


NULL = Value("NULL", types.NULL, None, is_literal=True)


def new_name() -> str:
    return f'"§{next(_NUMBERS)}"'


def has_subquery(sql: str) -> bool:
    return "(SELECT " in sql


def may_fail(sql: str) -> bool:
    return bool(re.search(r"«| (/|//|%) |\b(py_|ln\(|log10\(|sqrt\()", sql))


def is_random(sql: str) -> bool:
    return "random()" in sql or "uuid()" in sql


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    """A string literal, in which nothing looks like a placeholder or a generated name."""
    plain = "'" + value.replace("'", "''") + "'"
    spelled = re.sub(r"[\0§]|\$(?=\d)", lambda found: f"' || chr({ord(found[0])}) || '", plain)
    return plain if spelled == plain else f"({spelled})"


def field_names(kind: Type) -> list[str]:
    """DuckDB needs a distinct name for each. These are the ones that BigQuery makes up in a result."""
    names: dict[str, str] = {}
    for number, (name, _) in enumerate(kind.fields, 1):
        name = name if name and name.lower() not in names else f"_field_{number}"
        names[name.lower()] = name
    return list(names.values())


def sql_type(kind: Type) -> str:
    if kind.is_array:
        return f"{sql_type(kind.element)}[]"
    if kind.is_struct and kind.fields:
        fields = zip(field_names(kind), kind.fields, strict=True)
        return f"STRUCT({', '.join(f'{quoted(name)} {sql_type(inner)}' for name, (_, inner) in fields)})"
    if kind.name not in _SQL_TYPES:
        raise Unsupported("A STRUCT without fields" if kind.is_struct else f"The type {kind.name}")
    return _SQL_TYPES[kind.name]


def constant(
    value: bool | int | float | Decimal | str | bytes | date | datetime | time | None, kind: Type
) -> Value:
    if isinstance(value, str):
        return Value(text(value), kind, value, is_never_null=True)
    if isinstance(value, bool):
        return Value(str(value), kind, value)
    if isinstance(value, bytes):
        return Value(f"unhex('{value.hex()}')", kind, value)
    spelled = "NULL" if value is None else f"'{value:f}'" if isinstance(value, Decimal) else f"'{value}'"
    return Value(f"CAST({spelled} AS {sql_type(kind)})", kind, value)


def field(value: Value, index: int) -> Value:
    if value.parts is not None:
        return replace(value.parts[index], is_literal=False)
    name, kind = field_names(value.type)[index], value.type.fields[index][1]
    return Value(f"struct_extract({value.sql}, {text(name)})", kind, field_of=(value, index))


def fields(value: Value) -> list[Value]:
    return [field(value, index) for index in range(len(value.type.fields))]


def struct(names: Iterable[str], parts: Sequence[Value]) -> Value:
    kind = types.struct_of(zip(names, (part.type for part in parts), strict=True))
    if not parts:
        raise Unsupported("A STRUCT without fields")
    packed = ", ".join(
        f"{quoted(name)} := {part.sql}" for name, part in zip(field_names(kind), parts, strict=True)
    )
    return Value(
        f"struct_pack({packed})", kind, is_literal=all(p.is_literal for p in parts), parts=tuple(parts)
    )


def array(element: Type, parts: Sequence[Value]) -> Value:
    kind = types.array_of(element)
    sql = f"[{', '.join(part.sql for part in parts)}]" if parts else f"CAST([] AS {sql_type(kind)})"
    return Value(sql, kind, parts=tuple(parts))


def each(items: Value, build: Callable[[Value], str]) -> str:
    """An array with something worked out for each element. That may hold no subquery."""
    element = Value(new_name(), items.type.element)
    return f"list_transform({items.sql}, lambda {element.sql}: {build(element)})"


def bound(variables: dict[str, str], body: str) -> str:
    """The body, with each variable's value worked out once. DuckDB can do that only for a lambda's parameter."""
    if not variables:
        return body
    name, value = next(iter(variables.items()))
    if len(variables) > 1:
        value = f"struct_pack({', '.join(f'v{n} := {sql}' for n, sql in enumerate(variables.values()))})"
        packed = {key: f"struct_extract({name}, 'v{n}')" for n, key in enumerate(variables)}
        body = substituted(body, packed)
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def substituted(sql: str, names: dict[str, str]) -> str:
    return GENERATED.sub(lambda name: names.get(name[0], name[0]), sql)


def let(
    values: Sequence[Value],
    build: Callable[..., str],
    stays: Callable[[Value], bool] = lambda value: value.is_cheap,
) -> str:
    """What `build` makes of the values, each of which it may use many times."""
    variables, given = {}, []
    for value in values:
        if stays(value):
            given.append(value)
        else:
            # Named by its content, so that an expression is translated the same wherever it stands.
            name = new_name() if is_random(value.sql) else f'"§v{zlib.crc32(value.sql.encode()):x}"'
            variables[name] = value.sql
            given.append(Value(name, value.type, is_whole=value.is_whole))
    return bound(variables, build(*given))


def fill(template: str, *values: Value) -> str:
    """The template with the values for `$0`, `$1` and so on. A costly value is worked out once."""
    used = _PLACEHOLDER.findall(template) + _PLACEHOLDER.findall(template.partition("lambda ")[2])

    def build(*given: Value) -> str:
        return _PLACEHOLDER.sub(lambda number: given[int(number[1])].sql, template)

    repeated = [value for number, value in enumerate(values) if used.count(str(number)) > 1]
    return let(values, build, lambda value: value.is_cheap or not any(value is other for other in repeated))


def failure(message: str, detail: str = "") -> str:
    """A BOOLEAN that fails when it is worked out. DuckDB's `error()` counts as volatile, which TRY does not allow."""
    return f"CAST(concat({text('«' + message)}, {detail or text('')}, '»') AS BOOLEAN)"


def guarded(sql: str, condition: str, message: str, detail: str = "") -> str:
    """`sql`, or an error where the condition holds."""
    return f"CASE WHEN CASE WHEN {condition} THEN {failure(message, detail)} END THEN NULL ELSE {sql} END"
