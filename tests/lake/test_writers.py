import tempfile
import threading
import time
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehaul.core.errors import TransientError
from lakehaul.lake import parquet, writers
from lakehaul.lake.store import Store

SCHEMA = pa.schema({"n": pa.int64(), "text": pa.string()})


def chunk(start, rows, text=""):
    return pa.record_batch([list(range(start, start + rows)), [text] * rows], schema=SCHEMA)


def write(folder, streams, max_rows=10**6, expected_rows=None, **more):
    store = Store(str(folder))
    files = writers.write_files(
        store,
        "out",
        "{}.parquet".format,
        SCHEMA,
        streams,
        max_rows=max_rows,
        expected_rows=expected_rows,
        **more,
    )
    assert [(entry.name, entry.size) for entry in store.list()] == [(file.name, file.size) for file in files]
    return files, [pq.ParquetFile(f"{folder}/out/{file.name}") for file in files]


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 3_000), max_size=4), max_size=4), st.integers(1_000, 5_000))
def test_every_row_is_written_once_in_files_within_the_limit(shapes, max_rows):
    starts = accumulate((rows for shape in shapes for rows in shape), initial=0)
    streams = [[chunk(next(starts), rows) for rows in shape] for shape in shapes]
    with tempfile.TemporaryDirectory() as folder:
        files, opened = write(folder, streams, max_rows)
        numbers = [file.read()["n"].to_pylist() for file in opened]
    assert [file.rows for file in files] == list(map(len, numbers))
    assert sorted(n for some in numbers for n in some) == list(range(sum(map(sum, shapes))))
    assert all(0 < file.rows <= max_rows for file in files) or [file.rows for file in files] == [0]


def test_a_small_batch_is_one_file_however_many_streams_it_has(tmp_path):
    files, _ = write(tmp_path, [[chunk(n * 5_000, 5_000)] for n in range(4)], expected_rows=20_000)
    assert [file.rows for file in files] == [20_000]


def test_rows_that_grow_do_not_make_a_huge_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 2**20)
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 2**18)
    long = [chunk(5_000 + n * 100, 100, "x" * 1_000) for n in range(100)]
    _, opened = write(tmp_path, [[chunk(0, 5_000), *long]], expected_rows=1)
    sizes = [file.read_row_group(index).nbytes for file in opened for index in range(file.num_row_groups)]
    assert sum(file.metadata.num_rows for file in opened) == 15_000
    assert max(sizes) < 2.2 * 2**20


def test_a_large_chunk_is_a_row_group_and_is_freed_before_the_next_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 2**22)
    held = []

    def stream():
        yield chunk(0, 5_000)
        for _ in range(3):
            held.append(pa.total_allocated_bytes())
            yield chunk(0, 10_000, "x" * 1_000)

    _, (file,) = write(tmp_path, [stream()], expected_rows=1)
    groups = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
    assert groups == [5_000, 10_000, 10_000, 10_000]
    assert max(held) - held[0] < 5 * 10**6


def test_sized_streams_do_not_wait_for_the_first_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "CORES", 2)
    both_started = threading.Barrier(2, timeout=60)

    def stream(start):
        both_started.wait()
        yield chunk(start, 5_000)

    files, _ = write(tmp_path, [stream(0), stream(5_000)], sized=True)
    assert sum(file.rows for file in files) == 10_000


def test_a_failing_stream_leaves_nothing(tmp_path):
    def failing():
        yield chunk(0, 5_000)
        raise TransientError("broke")

    with pytest.raises(TransientError, match="broke"):
        write(tmp_path, [[chunk(0, 5_000)] * 3, failing()], max_rows=2_000)
    assert Store(str(tmp_path)).list() == []


def test_heavy_streams_are_opened_one_at_a_time_for_several_writers(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "HEAVY_READER_BYTES", 2**20)
    monkeypatch.setattr(writers, "CORES", 4)
    opened, most = [], []

    def heavy(start):
        opened.append(pages := pa.allocate_buffer(2**26))
        for offset in range(3):
            most.append(len(opened))
            time.sleep(0.005)  # long enough for another writer to want a stream
            yield chunk(start + offset * 5_000, 5_000)
        opened.remove(pages)

    files, _ = write(tmp_path, [heavy(n * 15_000) for n in range(4)])
    assert (sum(file.rows for file in files), max(most)) == (60_000, 1)
