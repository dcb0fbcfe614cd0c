"""DuckDB's SQL for the hash of a unit and of a row."""

from collections.abc import Iterable, Iterator

import duckdb
import pyarrow as pa

from lakehaul.sql.to_duckdb.values import quoted


def of_unit(columns: Iterable[str]) -> str:
    return f"hash({', '.join(map(quoted, columns))})"


def of_row(schema: pa.Schema) -> str:
    """Hashed twice: DuckDB joins hashes with XOR, so rows that swap a value would too often keep their sum."""
    values = [value for field in schema for value in _values(quoted(field.name), field.type)]
    return f"hash(hash({', '.join(values)}))"


def probe(connection: duckdb.DuckDBPyConnection) -> str:
    """DuckDB may hash otherwise in another release. This then changes, and the index is made anew."""
    samples = "7::BIGINT, 0.5::DOUBLE, 1.5::DECIMAL(38, 9), DATE '2021-01-01', 'key', repeat('key', 9), NULL"
    return str(connection.sql(f"SELECT hash({samples})").fetchall())


def _values(path: str, kind: pa.DataType) -> Iterator[str]:
    """DuckDB's own hash cannot tell an empty array or struct from a missing one."""
    if pa.types.is_struct(kind):
        yield f"{path} IS NULL"
        for field in kind:
            yield from _values(f"{path}.{quoted(field.name)}", field.type)
    else:
        yield f"CAST({path} AS VARCHAR)" if pa.types.is_nested(kind) else path
