"""Functions on STRING and BYTES."""

import re
import unicodedata
from collections.abc import Mapping
from functools import partial

from lakehaul.sql import types
from lakehaul.sql.to_duckdb import rules, values
from lakehaul.sql.to_duckdb.functions.casts import cast
from lakehaul.sql.to_duckdb.python import function
from lakehaul.sql.to_duckdb.rules import Body, in_python, rule, translates
from lakehaul.sql.to_duckdb.values import Invalid, Unsupported, Value, text

_WHITESPACE = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))
_LONGEST = 2**20


@function("BYTES -> STRING")
def as_letters(data: bytes) -> str:
    return data.decode("latin-1")


@function("STRING -> BYTES")
def as_bytes(letters: str) -> bytes:
    return letters.encode("latin-1")


def _of_bytes(name: str, *given: Value) -> str:
    """With a letter for each byte, the function for text does the same for bytes."""

    def lettered(value: Value) -> Value:
        if value.type == types.array_of(types.BYTES):
            return Value(
                values.each(value, lambda element: lettered(element).sql), types.array_of(types.STRING)
            )
        if value.type != types.BYTES:
            return value
        if value.is_constant:
            return values.constant(
                None if value.constant is None else as_letters(value.constant), types.STRING
            )
        return Value(f"py_as_letters({value.sql})", types.STRING)

    result = rules.call(name, *map(lettered, given))
    if result.type.is_array:
        return values.each(result, lambda element: f"py_as_bytes({element.sql})")
    return f"py_as_bytes({result.sql})" if result.type == types.STRING else result.sql


def also_for_bytes(names: str, signature: str) -> None:
    of_bytes = re.sub(r"STRING(=')?", lambda found: "BYTES=b'" if found[1] else "BYTES", signature)
    rule(names, of_bytes, partial(_of_bytes, names.partition(",")[0]))


def for_both(names: str, signature: str, body: Body, fails: Mapping[str, str] | None = None) -> None:
    rule(names, signature, body, fails)
    also_for_bytes(names, signature)


rule("LENGTH, CHAR_LENGTH, CHARACTER_LENGTH", "STRING -> INT64", "length($0)")
rule("BYTE_LENGTH, OCTET_LENGTH", "STRING -> INT64", "strlen($0)")
rule("LENGTH, BYTE_LENGTH, OCTET_LENGTH", "BYTES -> INT64", "octet_length($0)")


def _joined(*pieces: Value) -> Value:
    if all(piece.is_never_null for piece in pieces):  # DuckDB's function is faster, but passes over NULLs
        flat = tuple(sql for piece in pieces for sql in piece.pieces or [piece.sql])
        return Value(f"concat({', '.join(flat)})", types.STRING, is_never_null=True, pieces=flat)
    return Value(f"({' || '.join(piece.sql for piece in pieces)})", pieces[0].type)


rule("CONCAT, ||", "STRING... -> STRING", _joined)
rule("CONCAT, ||", "BYTES... -> BYTES", _joined)


@translates("CONCAT, ||", "PRINTABLE... -> STRING")
def _printed_and_joined(*pieces: Value) -> Value:
    return _joined(*(cast(piece, types.STRING) for piece in pieces))


@function("STRING -> STRING")
def upper(value: str) -> str:
    return value.upper()


@function("STRING -> STRING")
def lower(value: str) -> str:
    return value.lower()


# DuckDB maps one letter to one letter, and these become several, or depend on their neighbours.
_LONGER_IN_UPPER_CASE = r"[ßŉǰΐΰև\x{1E96}-\x{1E9A}\x{1F50}-\x{1FFC}\x{FB00}-\x{FB17}]"
rule(
    "UPPER",
    "STRING -> STRING",
    f"CASE WHEN regexp_matches($0, '{_LONGER_IN_UPPER_CASE}') THEN py_upper($0) ELSE upper($0) END",
)
rule(
    "LOWER",
    "STRING -> STRING",
    "CASE WHEN contains($0, 'İ') OR contains($0, 'Σ') THEN py_lower($0) ELSE lower($0) END",
)


@in_python("UPPER", "BYTES -> BYTES")
def upper_bytes(data: bytes) -> bytes:
    return data.upper()


@in_python("LOWER", "BYTES -> BYTES")
def lower_bytes(data: bytes) -> bytes:
    return data.lower()


def _start(position: Value) -> str:
    """DuckDB lets a start before the first character use up some of the length."""
    if isinstance(position.constant, int) and 0 < position.constant < 2**31:
        return "$1"
    return "CASE WHEN $1 = 0 OR $1 < -length($0) THEN 1 WHEN $1 > 2147483647 THEN 2147483647 ELSE $1 END"


def _at_most(count: str) -> str:
    return f"CASE WHEN {count} > 2147483647 THEN 2147483647 ELSE {count} END"


def _not_negative(number: int, name: str) -> dict[str, str]:
    return {f"${number} < 0": f"The length in {name} cannot be negative"}


for_both("SUBSTR, SUBSTRING", "STRING, INT64 -> STRING", lambda _, at: f"substr($0, {_start(at)})")
for_both(
    "SUBSTR, SUBSTRING",
    "STRING, INT64, INT64 -> STRING",
    lambda _, at, __: f"substr($0, {_start(at)}, {_at_most('$2')})",
    _not_negative(2, "SUBSTR"),
)
for _name in ("LEFT", "RIGHT"):
    for_both(
        _name, "STRING, INT64 -> STRING", f"{_name.lower()}($0, {_at_most('$1')})", _not_negative(1, _name)
    )
for _name in ("LPAD", "RPAD"):
    for_both(
        _name,
        "STRING, INT64, STRING=' ' -> STRING",
        f"{_name.lower()}($0, CAST($1 AS INTEGER), $2)",
        {
            f"$1 NOT BETWEEN 0 AND {_LONGEST}": f"The length in {_name} is out of range",
            "$2 = ''": f"The pattern in {_name} is empty",
        },
    )
for _name in ("TRIM", "LTRIM", "RTRIM"):
    rule(_name, "STRING -> STRING", f"{_name.lower()}($0, {text(_WHITESPACE)})")
    for_both(_name, "STRING, STRING -> STRING", f"{_name.lower()}($0, $1)")
for_both("REPLACE", "STRING, STRING, STRING -> STRING", "replace($0, $1, $2)")
for_both("STARTS_WITH", "STRING, STRING -> BOOL", "starts_with($0, $1)")
for_both("ENDS_WITH", "STRING, STRING -> BOOL", "ends_with($0, $1)")
for_both("STRPOS, INSTR", "STRING, STRING -> INT64", "strpos($0, $1)")
for_both("SPLIT", "STRING, STRING -> ARRAY<STRING>", "CASE WHEN $1 IS NOT NULL THEN string_split($0, $1) END")
rule("SPLIT", "STRING -> ARRAY<STRING>", "string_split($0, ',')")
for_both(
    "REPEAT",
    "STRING, INT64 -> STRING",
    "repeat($0, $1)",
    {f"strlen($0) * $1::HUGEINT > {_LONGEST}": "REPEAT would give too much", "$1 < 0": "A count is negative"},
)
for_both(
    "TRANSLATE",
    "STRING, STRING, STRING -> STRING",
    "translate($0, $1, $2)",
    {
        "list_unique(string_split($1, '')) < length($1)": "A character occurs twice in the second argument of TRANSLATE"
    },
)
rule(
    "ASCII", "STRING -> INT64", "CAST(ascii($0) AS BIGINT)", {"$R > 127": "The first character is not ASCII"}
)
rule("ASCII", "BYTES -> INT64", "CAST(ascii(py_as_letters($0)) AS BIGINT)")
rule("UNICODE", "STRING -> INT64", "CAST(ascii($0) AS BIGINT)")


@in_python("REVERSE", "STRING -> STRING")
def reverse(value: str) -> str:
    return value[::-1]


@in_python("INSTR", "STRING, STRING, INT64, INT64=1 -> INT64")
def instr(value: str, part: str, position: int, occurrence: int) -> int:
    if position == 0 or occurrence < 1:
        raise ValueError("The position in INSTR cannot be 0, and the occurrence must be positive")
    starts = (
        range(position - 1, len(value) + 1)
        if position > 0
        else range(len(value) + position + (not part), -1, -1)
    )
    found = [start + 1 for start in starts if value.startswith(part, start)]
    return found[occurrence - 1] if occurrence <= len(found) else 0


@in_python("EDIT_DISTANCE", "STRING, STRING, max_distance:INT64=4611686018427387904 -> INT64")
def edit_distance(one: str, other: str, most: int) -> int:
    if most < 0:
        raise ValueError("max_distance cannot be negative")
    costs = list(range(len(other) + 1))
    for letter in one:
        above, costs = costs, [costs[0] + 1]
        for index, theirs in enumerate(other):
            costs.append(min(costs[-1] + 1, above[index + 1] + 1, above[index] + (letter != theirs)))
    return min(costs[-1], most)


also_for_bytes("REVERSE", "STRING -> STRING")
also_for_bytes("INSTR", "STRING, STRING, INT64, INT64=1 -> INT64")
also_for_bytes("EDIT_DISTANCE", "STRING, STRING, max_distance:INT64=4611686018427387904 -> INT64")


@in_python("INITCAP", "STRING, STRING -> STRING")
def initcap(value: str, delimiters: str) -> str:
    letters, starts_word = [], True
    for letter in value:
        changed = letter if letter in delimiters else letter.upper() if starts_word else letter.lower()
        letters.append(changed if len(changed) == 1 else letter)
        starts_word = letter in delimiters
    return "".join(letters)


_DELIMITERS = _WHITESPACE + r'[](){}/|\<>!?@"^#$&~_,.:;*%+-'
rule("INITCAP", "STRING -> STRING", f"py_initcap($0, {text(_DELIMITERS)})")


@in_python("SOUNDEX", "STRING -> STRING")
def soundex(value: str) -> str:
    letters = re.sub("[^A-Za-z]", "", value)
    sounds = letters.upper().translate(
        str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123012-02245501262301-202")
    )
    later = re.sub(r"(.)\1+", r"\1", sounds[:1] + sounds[1:].replace("-", ""))[1:].replace("0", "")
    return letters and (letters[0] + later).ljust(4, "0")[:4]


def _normalized(value: str, form: str) -> str:
    if form not in ("NFC", "NFKC", "NFD", "NFKD"):
        raise ValueError(f"{form} is no normalization form")
    return unicodedata.normalize(form, value)  # type: ignore[arg-type]


@in_python("NORMALIZE", "STRING, PART='NFC' -> STRING")
def normalize(value: str, form: str) -> str:
    return _normalized(value, form)


@in_python("NORMALIZE_AND_CASEFOLD", "STRING, PART='NFC' -> STRING")
def normalize_and_casefold(value: str, form: str) -> str:
    return _normalized(value, form).casefold()


@translates("CONTAINS_SUBSTR", "ANY, STRING -> BOOL")
def _contains_substr(value: Value, part: Value) -> str:
    if value.type != types.STRING:
        raise Unsupported(f"CONTAINS_SUBSTR in a {value.type.name}")
    if part.known("A search text") is None:
        raise Invalid("CONTAINS_SUBSTR cannot search for NULL.")
    folded = "CASE WHEN strlen($0) = length($0) THEN lower($0) ELSE py_normalize_and_casefold($0, 'NFKC') END"
    return f"contains({folded}, {text(normalize_and_casefold(part.constant, 'NFKC'))})"
