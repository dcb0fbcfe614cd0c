"""Which columns, fields and folders of a table a query can possibly need."""

from collections.abc import Collection, Iterable

import pyarrow as pa
from sqlglot import exp

from lakehaul.core.errors import ConfigError
from lakehaul.sql.incremental import predicates
from lakehaul.sql.scopes import Query, Source

Place = Source[exp.Table]


def places_of(sql: str) -> dict[int, Place]:
    """Where the analyses see tables, by their position in the text. A table that they do not see is read whole."""
    if "|>" in sql:  # sqlglot turns pipes into other queries, and not always into equal ones
        return {}
    try:
        tables = Query(sql).tables
    except ConfigError:
        return {}
    return {
        place.node.parts[0].meta.get("start", -1): place for places in tables.values() for place in places
    }


def condition(place: Place, keys: Iterable[str]) -> str | None:
    """What the query asks of these columns, which the names of folders hold."""
    terms = predicates.conditions(place, [key.lower() for key in keys])
    return exp.and_(*terms).sql("bigquery", comments=False) if terms else None


def needed(place: Place, schema: pa.Schema, also: Collection[str] = ()) -> pa.Schema:
    """Goes by names alone, so it may keep too much but never too little."""
    tree = place.query.tree
    named = {identifier.name.lower() for identifier in tree.find_all(exp.Identifier)} | set(also)
    # A name that is not followed by a field stands for all that is in it.
    entire = {(c.table if c.is_star else c.name).lower() for c in tree.find_all(exp.Column)}
    entire |= {dot.name.lower() for dot in tree.find_all(exp.Dot)}
    entire |= {key.name.lower() for join in tree.find_all(exp.Join) for key in join.args.get("using") or ()}
    values = {c.name.lower() for c in tree.find_all(exp.Column) if not c.table}
    if tree.find(exp.Pivot) or _whole_rows(place, values - {name.lower() for name in schema.names}):
        return schema

    def keep(fields: Iterable[pa.Field]) -> list[pa.Field]:
        kept = []
        for field in fields:
            if (name := field.name.lower()) in named:
                inner = keep(field.type) if pa.types.is_struct(field.type) and name not in entire else []
                kept.append(field.with_type(pa.struct(inner)) if inner else field)
        return kept

    # COUNT(*) names no column, yet a table needs one. A partition column comes last, and costs nothing.
    return pa.schema(keep(schema) or [min(reversed(list(schema)), key=lambda f: pa.types.is_nested(f.type))])


def _whole_rows(source: Source[exp.Expr], values: Collection[str], depth: int = 0) -> bool:
    """Whether its rows are used as values, or a star carries them to anything but a SELECT that picks columns."""
    select, alias = source.select, source.alias
    if select is None or alias in values or depth > 20:
        return True
    stars = [c for c in select.find_all(exp.Column) if c.is_star and c.table.lower() == alias]
    if any(star.parent is not select for star in stars):
        return True
    if not stars and not any(isinstance(item, exp.Star) for item in select.expressions):
        return False
    by_position = any(select.args.get(clause) for clause in ("distinct", "kind", "group", "order"))
    outer = source.query.readers(select, namesakes=True)
    return by_position or not outer or any(_whole_rows(reader, values, depth + 1) for reader in outer)
