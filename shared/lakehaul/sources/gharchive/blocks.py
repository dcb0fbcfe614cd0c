"""An hour's file as blocks of whole lines, in bounded memory."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from zlib_ng import zlib_ng

from lakehaul.sources.gharchive.hours import BadHourError

BLOCK_BYTES = 2**19
"""Small, so that two hours take turns well: one inflates without the GIL while the other is stripped with it."""
MAX_LINE_BYTES = 32 * 2**20
MAX_INFLATION = 200
"""Real hours inflate about eightfold."""
INFLATION_ALLOWANCE = 256 * 2**20
"""On top of that, for runs of NUL bytes."""

_NUL_RUN = re.compile(rb"\0\0+")
# Valid JSON never has this, even in a string, where the quote after the brace would be escaped.
_SEAM = re.compile(rb'\}[ \t\r]*(?=\{ ?"\w{1,40}": ?)')


class _Metered(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.count = file, 0

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self.count += size
        return size


def read(file: IO[bytes], *, compressed: bool) -> Iterator[bytes]:
    """Each block ends with a newline."""
    fill, buffer, rest = _filler(file, compressed), bytearray(), b""
    while True:
        # Doubling keeps the cost of a long line in proportion to its length.
        room = min(2 * len(rest) + BLOCK_BYTES, MAX_LINE_BYTES + 1)
        if len(buffer) < room:
            buffer = bytearray(room)
        buffer[: len(rest)] = rest
        if (size := len(rest) + fill(memoryview(buffer)[len(rest) : room])) == len(rest):
            break
        block: bytes | bytearray = buffer
        if buffer.find(b"\n", 0, size) < 0:
            block = unglue(without_nul_runs(bytes(buffer[:size])))
            size = len(block)
        end = block.rfind(b"\n", 0, size) + 1
        if len(rest := without_nul_runs(bytes(block[end:size]))) > MAX_LINE_BYTES:
            raise BadHourError(f"has a record of over {MAX_LINE_BYTES >> 20} MiB, which no event is")
        if end:
            yield bytes(memoryview(block)[:end])
    if rest:
        yield rest + b"\n"


def without_nul_runs(text: bytes) -> bytes:
    """Cut each to one byte, which still shows where the damage is."""
    return _NUL_RUN.sub(b"\0", text)


def unglue(text: bytes) -> bytes:
    """Put in the newlines that some hours lack between events."""
    return _SEAM.sub(b"}\n", text)


def _filler(file: IO[bytes], compressed: bool) -> Callable[[memoryview], int]:
    source, inflated = _Metered(file), 0
    # What `gzip_ng.open` wraps. Through that, every byte would be copied once more.
    content = zlib_ng._GzipReader(source, 2**20) if compressed else source  # type: ignore[arg-type]

    def fill(space: memoryview) -> int:
        nonlocal inflated
        try:
            size: int = content.readinto(space)
            if not source.count:
                raise EOFError
        except EOFError as error:
            raise BadHourError("is cut short") from error
        except (gzip.BadGzipFile, zlib_ng.error) as error:  # type: ignore[misc]
            raise BadHourError(f"is damaged or not gzip ({error})") from error
        if (inflated := inflated + size) > MAX_INFLATION * source.count + INFLATION_ALLOWANCE:
            raise BadHourError(f"inflates to over {MAX_INFLATION} times its size, which no real hour does")
        return size

    return fill
