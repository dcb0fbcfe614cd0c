"""A 100,000-row CSV file into a fact table of 10 million rows, against a plain delta-rs MERGE.

Half of the file's keys are new, and half are drawn from the table's newest 200,000. Both sides are whole
processes that read the CSV, look up a 100,000-member dimension and upsert by key, newest value winning,
into a Snappy table with the same columns. lakehaul also types and checks each value, looks up by time
and keeps source rows for repairs; the peer only joins on the active version.

The peer is written as delta-rs's documentation has it, with its defaults, and is timed on two tables of
the same rows in key order. One is as delta-rs writes them. The other is a copy of lakehaul's own small
files, which shows how much of the difference is the layout. The results are compared before they are shown.

A second table leaves out start-up, as in a function that is already warm: one process loads that file and
then five more like it, and the median of those five counts. A third gives start-up alone.
"""

import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from benchmarks.harness import CACHE, LAKEHAUL, cached, measure, print_table
from lakehaul.project import Project

TABLE_ROWS, FILE_ROWS, RECENT, MEMBERS = 10_000_000, 100_000, 200_000, 100_000
_FILE = "inbox/orders/20250101000000000.csv"

CONFIG = """
lake = "lake"

[dimensions.customers]
files = "inbox/customers"
key = ["CustomerID"]
surrogate_key = "CustomerSK"

[facts.orders]
files = "inbox/orders"
key = ["OrderID"]
order_by = "ModifiedAt"
columns = ["OrderID", "CustomerKey", "Status", "Quantity", "Amount", "OrderedAt", "ModifiedAt"]
lookups.CustomerKey = { dimension = "customers", on = ["CustomerID"], at = "OrderedAt" }
"""

MERGE = """
import sys
import pyarrow as pa, pyarrow.compute as pc, pyarrow.csv, pyarrow.parquet as pq
from deltalake import DeltaTable

rows = pyarrow.csv.read_csv(sys.argv[1])
members = pa.concat_tables(pq.ParquetFile(f).read() for f in DeltaTable("lake/curated/customers").file_uris())
members = members.filter(pc.equal(members["IsActive"], 1))
keys = members["CustomerSK"].take(pc.index_in(rows["CustomerID"], members["CustomerID"])).fill_null(0)
table = DeltaTable(sys.argv[2])
schema = pa.schema(table.schema().to_arrow())
rows = rows.append_column("CustomerKey", keys).select(schema.names).cast(schema)
(
    table.merge(rows, "t.OrderID = s.OrderID", source_alias="s", target_alias="t")
    .when_matched_update_all("s.ModifiedAt >= t.ModifiedAt")
    .when_not_matched_insert_all()
    .execute()
)
"""


# Runs a contender's script once for each file, and prints the times.
_WARM = """
import sys, time
script, table, *files = sys.argv[1:]
for file in files:
    sys.argv[1:], start = [file, table], time.perf_counter()
    exec(script, {})
    print(time.perf_counter() - start)
"""
_LOAD = "import sys; from lakehaul import Project; Project().run('orders', file=sys.argv[1])"
_LIBRARIES = "pyarrow.compute, pyarrow.csv, pyarrow.parquet, deltalake"


def orders(ids: np.ndarray, seed: int, *, later: int = 0) -> pa.Table:
    chance, count = np.random.default_rng(seed), len(ids)
    ordered = (1_640_995_200 + ids * 7) * 10**6 + chance.integers(0, 1000, count) * 1000
    return pa.table(
        {
            "OrderID": ids,
            "CustomerID": chance.integers(1, MEMBERS + 1, count),
            "Status": pa.array(["placed", "paid", "shipped", "returned"]).take(chance.integers(0, 4, count)),
            "Quantity": chance.integers(1, 100, count),
            "Amount": chance.integers(100, 100_000, count) / 100,
            "OrderedAt": pa.array(ordered, pa.timestamp("us")),
            "ModifiedAt": pa.array(ordered + later * 10**6, pa.timestamp("us")),
        }
    )


def prepare(folder: Path) -> None:
    (folder / "lakehaul.toml").write_text(CONFIG)
    for name in ("customers", "orders"):
        (folder / "inbox" / name).mkdir(parents=True)
    ids = np.arange(1, MEMBERS + 1)
    pq.write_table(
        pa.table({"CustomerID": ids, "Tier": ids % 3}), folder / "inbox/customers/20220101000000000.parquet"
    )
    for part, ids in enumerate(np.split(np.arange(1, TABLE_ROWS + 1), 10)):
        pq.write_table(orders(ids, part), folder / f"inbox/orders/202401010000000{part:02d}.parquet")
    if errors := [work.error for work in Project(folder / "lakehaul.toml").run() if work.error]:
        raise RuntimeError(errors)
    shutil.rmtree(folder / "inbox")

    pieces = [pq.read_table(path) for path in _paths(folder / "lake/curated/orders")]
    pieces.sort(key=lambda piece: piece["OrderID"][0].as_py())
    write_deltalake(folder / "plain", pa.concat_tables(pieces))
    for piece in pieces:
        write_deltalake(folder / "small", piece, mode="append")
    DeltaTable(folder / "small").create_checkpoint()

    _write_file(folder / _FILE, 0)


def _write_file(path: Path, number: int) -> None:
    """The file that arrives after `number` others."""
    chance, half = np.random.default_rng(99 + number), FILE_ROWS // 2
    top = TABLE_ROWS + number * half
    ids = np.concatenate([top - chance.choice(RECENT, half, replace=False), top + 1 + np.arange(half)])
    path.parent.mkdir(parents=True, exist_ok=True)
    unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(orders(chance.permutation(ids), 100 + number, later=60 + number), path, unquoted)


def _paths(table: Path) -> set[str]:
    return set(DeltaTable(table).file_uris())


def _newest(table: Path) -> tuple[int, pa.Table]:
    files = [pq.ParquetFile(path) for path in _paths(table)]
    schema, recent = (
        pa.schema(DeltaTable(table).schema().to_arrow()),
        pc.field("OrderID") > TABLE_ROWS - RECENT,
    )
    rows = pa.concat_tables(file.read().cast(schema).filter(recent) for file in files).sort_by("OrderID")
    return sum(file.metadata.num_rows for file in files), rows


def _warm(work: Path) -> None:
    later = [f"later/2025010200000000{number}.csv" for number in range(1, 6)]
    for number, file in enumerate(later, 1):
        _write_file(work / file, number)

    def seconds(script: str, table: str) -> float:
        command = [sys.executable, "-c", _WARM, script, table, _FILE, *later]
        times = subprocess.run(command, cwd=work, check=True, capture_output=True).stdout.split()
        return statistics.median(map(float, times[1:]))

    ours, plain, small = seconds(_LOAD, ""), seconds(MERGE, "plain"), seconds(MERGE, "small")
    expected = _newest(work / "lake/curated/orders")
    if any(_newest(work / table) != expected for table in ("plain", "small")):
        raise RuntimeError("The further files gave different tables")
    times = {"lakehaul": ours, "delta-rs MERGE": plain, "delta-rs MERGE on lakehaul's layout": small}
    print_table(
        ("Each further file, warm", "Time", "Against lakehaul"),
        ((name, f"{time:.2f} s", f"{time / ours:.1f}x") for name, time in times.items()),
    )


def main() -> None:
    source, work = cached(f"facts-{TABLE_ROWS}", prepare), CACHE / "facts-run"

    def reset() -> None:
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(source, work, copy_function=os.link)  # no writer changes a file in place

    def lines() -> Iterator[tuple[object, ...]]:
        contenders = {
            "lakehaul": ([*LAKEHAUL, "run"], "lake/curated/orders"),
            "delta-rs MERGE": ([sys.executable, "-c", MERGE, _FILE, "plain"], "plain"),
            "delta-rs MERGE on lakehaul's layout": ([sys.executable, "-c", MERGE, _FILE, "small"], "small"),
        }
        ours, expected = None, None
        for name, (command, table) in contenders.items():
            reset()
            before = _paths(work / table)
            timing = measure(command, cwd=work, before=reset, repeats=9)
            count, rows = _newest(work / table)
            ours, expected = ours or timing, expected or rows
            if count != TABLE_ROWS + FILE_ROWS // 2 or not rows.equals(expected):
                raise RuntimeError(f"{name} gave another table")
            rewritten = f"{len(before - _paths(work / table))} of {len(before)}"
            yield (
                name,
                timing,
                f"{timing.cpu_seconds:.2f} s",
                rewritten,
                f"{timing.seconds / ours.seconds:.1f}x",
            )

    print_table(
        ("100,000 rows into 10M", "Time, memory", "CPU", "Files rewritten", "Against lakehaul"), lines()
    )
    reset()
    _warm(work)
    shutil.rmtree(work)
    starts = {
        "Arrow and delta-rs, which both sides use": _LIBRARIES,
        "Those, typer, pydantic and rich": f"{_LIBRARIES}, typer, pydantic.main, rich.table",
    }
    print_table(
        ("Importing only", "Time, memory"),
        ((name, measure([sys.executable, "-c", f"import {s}"], repeats=9)) for name, s in starts.items()),
    )
