"""The FROM clause: tables, subqueries, UNNEST and joins."""

from dataclasses import dataclass, field, replace
from functools import reduce

from lakehaul.core.names import LAYERS
from lakehaul.sql import types
from lakehaul.sql.syntax import nodes
from lakehaul.sql.syntax.nodes import Node
from lakehaul.sql.to_duckdb import coercion, columns, expressions, pivots, rules, values
from lakehaul.sql.to_duckdb.context import Context, at
from lakehaul.sql.to_duckdb.scope import Column, Order, Range, Relation, Scope, column_named, columns_of
from lakehaul.sql.to_duckdb.values import Invalid, Unsupported, Value


@dataclass(frozen=True)
class Elements:
    """An array, with the names of its element and of that element's offset."""

    array: str
    element: str
    offset: str | None

    def listed(self, *, keeps_empty: bool = False) -> str:
        """As items of a SELECT, where DuckDB unnests without a join, and pads the shorter list with NULL."""
        items = [f"unnest({self.array}) AS {self.element}"]
        items += [f"unnest(range(len({self.array}))) AS {self.offset}"] if self.offset else []
        return ", ".join(items + [f"unnest([1]) AS {values.new_name()}"] * keeps_empty)


@dataclass(frozen=True)
class Rows:
    sql: str
    """What follows FROM."""
    columns: list[Column]
    ranges: dict[str, Range] = field(default_factory=dict)
    elements: Elements | None = None
    """If the rows are those of one array."""
    order: Order = ()
    """That of a pipe's rows so far."""
    of_values: Relation | None = None
    """If they are those of one query whose rows are values."""

    def scope(self, outer: Scope) -> Scope:
        return Scope(self.columns, self.ranges, outer)


def translate(node: Node, context: Context) -> Rows:
    with at(node):
        if array := _as_array(node, context.scope):
            return _unnest(array, context)
        if isinstance(node, nodes.Join):
            return _join(node, context)
        if isinstance(node, nodes.Table):
            return _table(node, context)
        if isinstance(node, nodes.Derived):
            relation = context.query(node.query)
            rows = of_relation(relation, node.alias)
            return (
                replace(rows, ranges=dict(relation.ranges), order=relation.order) if node.is_piped else rows
            )
        if isinstance(node, nodes.Pivot | nodes.Unpivot):
            source = translate(node.source, context)
            return of_relation(
                pivots.translate(node, source.sql, source.scope(context.scope), context), node.alias
            )
        raise Unsupported(node.what if isinstance(node, nodes.Opaque) else "This part of FROM")


def of_relation(relation: Relation, alias: str) -> Rows:
    if relation.is_value:
        return replace(_of_value(f"({relation.sql})", relation.columns[0].value, alias), of_values=relation)
    return Rows(
        f"({relation.sql})", list(relation.columns), {alias.lower(): relation.columns} if alias else {}
    )


def _of_value(sql: str, value: Value, alias: str) -> Rows:
    shown = columns_of(value) if value.type.is_struct else [Column(alias, value)]
    return Rows(sql, shown, {alias.lower(): value} if alias else {})


def _as_array(node: Node, scope: Scope) -> nodes.Unnest | None:
    """`FROM t, t.items` reads an array."""
    if not isinstance(node, nodes.Table):
        return node if isinstance(node, nodes.Unnest) else None
    first, *rest = node.path
    if not rest or not scope.has(first):
        return None
    if first.lower() in LAYERS and rest[0].lower() not in (c.name.lower() for c in scope.table(first) or ()):
        return None
    start: Node = nodes.Name(first)
    return nodes.Unnest(reduce(nodes.Field, rest, start), node.alias or rest[-1], node.offset)


def _table(node: nodes.Table, context: Context) -> Rows:
    if node.offset:
        raise Invalid("WITH OFFSET is for arrays, and this is a table.")
    if node.as_of:
        raise Unsupported("FOR SYSTEM_TIME AS OF on this table")
    if len(node.path) == 1 and (cte := context.ctes.get(node.path[0].lower())):
        stored = cte()
    else:
        view, schema = context.tables(node)
        stored = Relation(
            values.quoted(view), [Column(column.name, columns.read(column)) for column in schema]
        )
    own = [Column(name, value.under_new_name()) for name, value in stored.columns]
    items = ", ".join(
        f"{old.value.sql} AS {new.value.sql}" for old, new in zip(stored.columns, own, strict=True)
    )
    return of_relation(
        Relation(f"SELECT {items} FROM {stored.sql}", own, stored.is_value), node.alias or node.path[-1]
    )


def _unnest(node: nodes.Unnest, context: Context) -> Rows:
    array = context.value(node.array)
    array = (
        coercion.coerce(array, types.array_of(types.INT64))
        if array.type == types.NULL
        else coercion.settled(array)
    )
    if not array.type.is_array:
        raise Invalid(f"UNNEST takes an array, and this is {array.type}.")
    elements = Elements(array.sql, values.new_name(), values.new_name() if node.offset else None)
    if node.offset and values.is_random(array.sql):
        raise Unsupported("WITH OFFSET over a random array")
    rows = _of_value(f"(SELECT {elements.listed()})", Value(elements.element, array.type.element), node.alias)
    offset = [Column(node.offset, Value(elements.offset, types.INT64))] if elements.offset else []
    return Rows(rows.sql, rows.columns + offset, rows.ranges, elements)


def _join(node: nodes.Join, context: Context) -> Rows:
    left = translate(node.left, context)
    beside = context.of_rows(left.scope(context.scope))
    is_array = _as_array(node.right, beside.scope) is not None
    right = translate(node.right, beside if is_array and node.kind not in ("RIGHT", "FULL") else context)
    if repeated := left.ranges.keys() & right.ranges.keys():
        raise Invalid(f"two tables are called {min(repeated)}. Give one an alias.")
    both = Rows("", left.columns + right.columns, left.ranges | right.ranges)
    condition = None
    if node.using:
        condition, shown = _using(node, left, right)
        both = replace(both, columns=shown)
    elif node.on:
        is_true = node.on == nodes.Literal(types.BOOL, True)
        condition = (
            None
            if is_true
            else expressions.condition(node.on, context.of_rows(both.scope(context.scope)), "ON")
        )
    elif node.kind != "CROSS" and not is_array:
        raise Invalid("a JOIN needs ON or USING. For every pair of rows, write CROSS JOIN.")
    kind = node.kind.replace("CROSS", "INNER")
    if right.elements and (kind == "INNER" or (kind == "LEFT" and not condition)):
        sql = f"(SELECT *, {right.elements.listed(keeps_empty=kind == 'LEFT')} FROM {left.sql})"
        return replace(both, sql=f"(SELECT * FROM {sql} WHERE {condition})" if condition else sql)
    if right.elements and kind == "LEFT":
        return replace(
            both, sql=f"({left.sql} LEFT JOIN LATERAL (SELECT * FROM {right.sql} WHERE {condition}) ON true)"
        )
    return replace(both, sql=f"({left.sql} {kind} JOIN {right.sql} ON {condition or 'true'})")


def _using(node: nodes.Join, left: Rows, right: Rows) -> tuple[str, list[Column]]:
    """The condition, and the columns: the keys come once, and first."""
    tests, keys = [], []
    for name in node.using:
        sides = [
            column_named(name, left.columns, " on the left"),
            column_named(name, right.columns, " on the right"),
        ]
        tests.append(rules.call("=", *sides).sql)
        merged = rules.call("COALESCE", *sides) if node.kind == "FULL" else sides[node.kind == "RIGHT"]
        keys.append(Column(name, merged))
    taken = {name.lower() for name in node.using}
    return " AND ".join(tests), keys + [
        c for c in left.columns + right.columns if c.name.lower() not in taken
    ]
