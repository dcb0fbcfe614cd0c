"""Writing a batch's streams as Parquet files side by side, since one encoder uses one core."""

import itertools
import posixpath
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pyarrow as pa

from lakehaul.core.concurrency import CORES
from lakehaul.lake import parquet
from lakehaul.lake.store import Store
from lakehaul.lake.versions import DataFile

BYTES_PER_WRITER = 64 * 2**20
"""Less Arrow than this is not worth a file of its own."""
HEAVY_READER_BYTES = 160 * 2**20
"""A Parquet reader holds a page of every column. Streams that cost this much are opened only as `memory` allows."""

# Shared by every batch in the process, so memory depends on the cores and not on the work queued.
# The same few threads do all the encoding, since allocators keep hundreds of megabytes for each that has.
_ENCODERS = ThreadPoolExecutor(max(2, CORES))


class _Feed:
    """Hands out the chunks of several streams. Each stream is read by one thread at a time."""

    def __init__(self, streams: Iterable[Iterable[pa.RecordBatch]]) -> None:
        self._unopened = deque(map(_joined, streams))
        self._idle: deque[Iterator[pa.RecordBatch]] = deque()
        self._busy = 0
        self._changed = threading.Condition()
        self._stopped = False
        self.at_once = CORES

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        stream = None
        while stream := self._take(stream):
            chunk = None
            try:
                chunk = next(stream, None)
            finally:
                with self._changed:
                    self._busy -= 1
                    if chunk is not None:
                        self._idle.append(stream)
                    self._changed.notify_all()
            if chunk is not None:
                yield chunk

    def _take(self, last: Iterator[pa.RecordBatch] | None) -> Iterator[pa.RecordBatch] | None:
        """An open stream if one is free, else a new one. Keeping to the `last` lets equal streams end together."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._idle or not self._busy or (self._unopened and self._busy < self.at_once)
            )
            if self._stopped or not (streams := self._idle or self._unopened):
                return None
            self._busy += 1
            streams.remove(stream := last if last and last in streams else streams[0])
            return stream

    def stop(self) -> None:
        self._stopped = True


def write_files(
    store: Store,
    folder: str,
    name: Callable[[int], str],
    schema: pa.Schema,
    streams: Sequence[Iterable[pa.RecordBatch]],
    *,
    max_rows: int,
    expected_rows: int | None,
    memory: int = 0,
    sized: bool = False,
    encoding: parquet.Encoding | None = None,
) -> list[DataFile]:
    """Drain the streams into files of at most `max_rows`: at least one, and none left behind on failure.

    Streams that are `sized`, to fit in memory together and be worth a writer each, all start at once.
    """
    feed, numbers = _Feed(streams), itertools.count()
    files: list[DataFile] = []
    followers: list[Future[None]] = []

    def write_file(chunks: Iterator[pa.RecordBatch]) -> None:
        key = posixpath.join(folder, name(next(numbers)))
        files.append(parquet.write(store, key, schema, chunks, encoding))

    def add_writers(wanted: int) -> None:
        more = min(CORES, wanted) - 1 - len(followers)
        followers.extend(_ENCODERS.submit(drain, leading=False) for _ in range(more))

    def drain(*, leading: bool) -> None:
        try:
            if leading and sized:
                add_writers(len(streams))
            chunks, allocated = iter(feed), pa.total_allocated_bytes()
            held: list[pa.RecordBatch] = []
            while chunk := held.pop() if held else next(chunks, None):
                if leading:  # only now is it known how large a row and a reader are
                    if not sized and (cost := pa.total_allocated_bytes() - allocated) >= HEAVY_READER_BYTES:
                        feed.at_once = memory // cost
                    share = parquet.rows_in(BYTES_PER_WRITER, chunk)
                    add_writers(len(streams) if expected_rows is None else expected_rows // share)
                    leading = False
                write_file(_one_file(chunk, chunks, held, max_rows))
        except BaseException:
            feed.stop()
            raise

    try:
        try:
            _ENCODERS.submit(drain, leading=True).result()
        finally:
            started = [follower for follower in followers if not follower.cancel()]
            wait(started)
        for follower in started:
            follower.result()
    except Exception:
        store.delete(posixpath.join(folder, file.name) for file in files)
        raise
    if not files:
        write_file(iter(()))
    return sorted(files, key=lambda file: file.name)


def _one_file(
    first: pa.RecordBatch, chunks: Iterator[pa.RecordBatch], held: list[pa.RecordBatch], max_rows: int
) -> Iterator[pa.RecordBatch]:
    """Chunks until the file is full. What was taken and does not fit is left in `held`."""
    room = max_rows
    for chunk in itertools.chain([first], chunks):
        if len(chunk) > room:
            held.append(chunk.slice(room))
        yield chunk.slice(0, room)
        if (room := room - len(chunk)) <= 0:
            return
        del chunk


def _joined(chunks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows with small chunks joined. The encoder pays for each column of each chunk."""
    small: list[pa.RecordBatch] = []
    size = 0
    for chunk in filter(None, chunks):
        if small and chunk.schema != small[0].schema:  # in which text is held as dictionaries
            yield pa.concat_batches(small)
            small, size = [], 0
        small.append(chunk)
        size += chunk.nbytes
        if size >= parquet.CHUNK_BYTES // 4 or len(chunk) >= parquet.CHUNK_ROWS // 4:
            yield pa.concat_batches(small) if len(small) > 1 else chunk
            small, size = [], 0
        del chunk
    if small:
        yield pa.concat_batches(small)
