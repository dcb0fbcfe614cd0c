"""Comparisons, logic and conditional functions.

In GoogleSQL NaN is neither equal to, less nor greater than anything. In DuckDB it is the greatest number.
"""

from functools import partial

from lakehaul.sql import types
from lakehaul.sql.to_duckdb import values
from lakehaul.sql.to_duckdb.coercion import coerce
from lakehaul.sql.to_duckdb.rules import rule, translates
from lakehaul.sql.to_duckdb.values import Invalid, Unsupported, Value, fill
from lakehaul.sql.types import FLOAT64, Type

CONDITIONALS = ("IF", "IFNULL", "COALESCE", "NULLIF", "IFERROR", "ISERROR", "NULLIFERROR")


def check_ordered(kind: Type, what: str) -> None:
    if kind.holds("BIGNUMERIC", "OPAQUE"):
        raise Unsupported(f"{what} of a {kind.name}")
    if kind.holds("ARRAY", "STRUCT", "JSON"):
        raise Invalid(f"{what} cannot order values of the type {kind.name}.")


def check_groupable(kind: Type, what: str) -> None:
    if kind.holds("JSON"):
        raise Invalid(f"{what} cannot compare JSON. Use TO_JSON_STRING.")


def equal(left: Value, right: Value) -> str:
    if left.type.holds("ARRAY", "JSON"):
        raise Invalid(f"values of the type {left.type} cannot be compared. Use TO_JSON_STRING.")
    if left.type.is_struct:  # field by field, and a NULL struct has NULL fields

        def by_field(one: Value, other: Value) -> str:
            return f"({' AND '.join(map(equal, values.fields(one), values.fields(other)))})"

        return values.let([left, right], by_field, lambda value: value.is_cheap or value.parts is not None)
    if left.type == FLOAT64 and not (left.is_finite or right.is_finite):
        return fill("($0 = $1 AND (NOT isnan($0) OR $1 IS NULL))", left, right)
    return f"({left.sql} = {right.sql})"


def has_null(value: Value) -> str:
    return (
        f"({' OR '.join(map(has_null, values.fields(value)))})"
        if value.type.is_struct
        else f"({value.sql} IS NULL)"
    )


def _less(operator: str, low: Value, high: Value) -> str:
    check_ordered(low.type, "a comparison")
    if low.type == FLOAT64 and not high.is_finite:
        return fill(f"($0 {operator} $1 AND (NOT isnan($1) OR $0 IS NULL))", low, high)
    return f"({low.sql} {operator} {high.sql})"


rule("=", "T, T -> BOOL", equal)
rule("!=", "T, T -> BOOL", lambda left, right: f"(NOT {equal(left, right)})")
rule("<", "T, T -> BOOL", partial(_less, "<"))
rule("<=", "T, T -> BOOL", partial(_less, "<="))
rule(">", "T, T -> BOOL", lambda high, low: _less("<", low, high))
rule(">=", "T, T -> BOOL", lambda high, low: _less("<=", low, high))


@translates("BETWEEN", "T, T, T -> BOOL")
def _between(value: Value, low: Value, high: Value) -> str:
    if value.type != FLOAT64:
        check_ordered(value.type, "BETWEEN")
        return "($0 BETWEEN $1 AND $2)"
    return values.let([value, low, high], lambda v, a, b: f"({_less('<=', a, v)} AND {_less('<=', v, b)})")


@translates("IS DISTINCT FROM", "T, T -> BOOL")
def _is_distinct(left: Value, _: Value) -> str:
    check_groupable(left.type, "IS DISTINCT FROM")
    return "($0 IS DISTINCT FROM $1)"


@translates("IN", "T, T... -> BOOL")
def _in(*given: Value) -> str:
    if given[0].type.holds("FLOAT64", "STRUCT", "ARRAY", "JSON"):
        return values.let(given, lambda value, *options: f"({' OR '.join(equal(value, o) for o in options)})")
    return f"({given[0].sql} IN ({', '.join(option.sql for option in given[1:])}))"


def any_of(tests: str) -> str:
    """OR over an array of BOOL."""
    template = (
        "CASE WHEN list_contains($0, true) THEN true WHEN list_count($0) < len($0) THEN NULL ELSE false END"
    )
    return fill(template, Value(tests, types.array_of(types.BOOL)))


@translates("IN UNNEST", "T, ARRAY<T> -> BOOL")
def _in_array(value: Value, items: Value) -> str:
    if items.parts:
        return _in(value, *(coerce(part, value.type) for part in items.parts))
    return values.let([value], lambda known: any_of(values.each(items, partial(equal, known))))


def _first_present(*options: Value) -> Value:
    sql = f"coalesce({', '.join(option.sql for option in options)})"
    pieces = (options[0].sql,) if [option.constant for option in options[1:]] == [""] else ()
    return Value(sql, options[0].type, is_never_null=options[-1].is_never_null, pieces=pieces)


def _connected(operator: str, decisive: str, *terms: Value) -> str:
    """People guard one term by another, as in `n > 0 AND x / n > 1`, and DuckDB would work out both."""
    whole = f"({f' {operator} '.join(term.sql for term in terms)})"
    if not any(values.may_fail(term.sql) for term in terms[1:]) or values.is_random(whole):
        return whole
    shortcuts = " ".join(f"WHEN {term.sql} IS {decisive} THEN {decisive}" for term in terms[:-1])
    return f"CASE {shortcuts} ELSE {whole} END"


rule("AND", "BOOL... -> BOOL", partial(_connected, "AND", "false"))
rule("OR", "BOOL... -> BOOL", partial(_connected, "OR", "true"))
rule("NOT", "BOOL -> BOOL", "(NOT $0)")
rule("IS NULL", "ANY -> BOOL", "($0 IS NULL)")
rule("IS UNKNOWN", "BOOL -> BOOL", "($0 IS NULL)")
rule("IS TRUE", "BOOL -> BOOL", "($0 IS TRUE)")
rule("IS FALSE", "BOOL -> BOOL", "($0 IS FALSE)")

rule("IF", "BOOL, T, T -> T", "CASE WHEN $0 THEN $1 ELSE $2 END")
rule("IFNULL", "T, T -> T", _first_present)
rule("COALESCE", "T... -> T", _first_present)
rule(
    "NULLIF",
    "T, T -> T",
    lambda *two: values.let(two, lambda a, b: f"CASE WHEN {equal(a, b)} THEN NULL ELSE {a.sql} END"),
)


@translates("ERROR", "STRING -> NULL")
def _error(message: Value) -> Value:
    """Like a NULL, it takes the type that its place wants."""
    return Value(f"CAST({values.failure('', message.sql)} AS VARCHAR)", types.NULL)


def _extreme(function: str, *given: Value) -> str:
    """NULL if any is, and else NaN if any is."""
    check_ordered(given[0].type, function.upper())
    names = [f"${number}" for number in range(len(given))]
    found = f"{function}({', '.join(names)})"
    if function == "least" and given[0].type == FLOAT64:
        found = f"-greatest(-{', -'.join(names)})"
    return f"CASE WHEN {' IS NOT NULL AND '.join(names)} IS NOT NULL THEN {found} END"


rule("GREATEST", "T... -> T", partial(_extreme, "greatest"))
rule("LEAST", "T... -> T", partial(_extreme, "least"))
