"""Hashes, encodings and code points."""

import base64
import hashlib
import re
from itertools import chain

import pyarrow as pa

from lakehaul.sql.to_duckdb.python import function
from lakehaul.sql.to_duckdb.rules import in_python, rule

_HASHED_AT_ONCE = 4096
"""As Python objects, so many fit in the processor's cache."""

for _name in ("MD5", "SHA1", "SHA256"):
    for _kind in ("STRING", "BYTES"):
        rule(_name, f"{_kind} -> BYTES", f"unhex({_name.lower()}($0))")
rule("SHA512", "STRING -> BYTES", "py_sha512(encode($0))")
rule("FARM_FINGERPRINT", "STRING -> INT64", "py_farm_fingerprint(encode($0))")
rule("FARM_FINGERPRINT", "BYTES -> INT64", "py_farm_fingerprint($0)")
rule("TO_HEX", "BYTES -> STRING", "lower(hex($0))")
rule("TO_BASE64", "BYTES -> STRING", "base64($0)")
rule("GENERATE_UUID", " -> STRING", "CAST(uuid() AS VARCHAR)")
rule("CHR", "INT64 -> STRING", "py_code_points_to_string([$0])")

# For the built-in GA4 tables, which on BigQuery spell these out at length.
rule("LAKEHAUL.URL_DECODE", "STRING -> STRING", "TRY(url_decode($0))")
rule("LAKEHAUL.FLOAT_BITS", "FLOAT64 -> INT64", "CAST(CAST($0 AS BIT) AS BIGINT)")


@function("BYTES -> INT64", whole_columns=True)
def farm_fingerprint(column: pa.Array) -> pa.Array:
    import farmhash
    import numpy as np

    data = column.cast(pa.binary()).fill_null(b"")
    pieces = (data.slice(at, _HASHED_AT_ONCE).to_pylist() for at in range(0, len(data), _HASHED_AT_ONCE))
    hashes = map(farmhash.Fingerprint64, chain.from_iterable(pieces))
    numbers = np.fromiter(hashes, np.uint64, len(data)).view(np.int64)
    return pa.array(numbers, mask=np.asarray(column.is_null()) if column.null_count else None)


@in_python("SHA512", "BYTES -> BYTES")
def sha512(data: bytes) -> bytes:
    return hashlib.sha512(data).digest()


@in_python("FROM_HEX", "STRING -> BYTES")
def from_hex(digits: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]*", digits):
        raise ValueError(f"Not hexadecimal: {digits!r}")
    return bytes.fromhex("0" * (len(digits) % 2) + digits)


@in_python("FROM_BASE64", "STRING -> BYTES")
def from_base64(letters: str) -> bytes:
    bare = "".join(letters.split())
    padded = bare if "=" in bare else bare + "=" * (-len(bare) % 4)
    return base64.b64decode(padded.replace("-", "+").replace("_", "/"), validate=True)


@in_python("TO_BASE32", "BYTES -> STRING")
def to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode()


@in_python("FROM_BASE32", "STRING -> BYTES")
def from_base32(letters: str) -> bytes:
    return base64.b32decode(letters, casefold=True)


@in_python("SAFE_CONVERT_BYTES_TO_STRING", "BYTES -> STRING")
def safely_decoded(data: bytes) -> str:
    return data.decode(errors="replace")


@in_python("TO_CODE_POINTS", "STRING -> ARRAY<INT64>")
def to_code_points(value: str) -> list[int]:
    return list(map(ord, value))


@in_python("TO_CODE_POINTS", "BYTES -> ARRAY<INT64>")
def to_byte_values(data: bytes) -> list[int]:
    return list(data)


@in_python("CODE_POINTS_TO_STRING", "ARRAY<INT64> -> STRING")
def code_points_to_string(points: list[int]) -> str | None:
    return None if None in points else "".join(map(chr, points)).encode().decode()


@in_python("CODE_POINTS_TO_BYTES", "ARRAY<INT64> -> BYTES")
def code_points_to_bytes(points: list[int]) -> bytes | None:
    return None if None in points else bytes(points)
