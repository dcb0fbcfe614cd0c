import gzip
import io
import json
from datetime import UTC, datetime
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehaul.sources.gharchive import blocks, events, formats
from lakehaul.sources.gharchive.hours import BadHourError
from lakehaul.sources.gharchive.schema import raw_schema
from tests.sources.gharchive.hours import event

A, B, C = event(1), event(2), event(3)


def parse(content, keep_payload=False, compressed=False):
    parser = events.Parser(keep_payload)
    tables = list(parser.parse(blocks.read(io.BytesIO(content), compressed=compressed)))
    table = pa.concat_tables([raw_schema(keep_payload).empty_table(), *tables])
    table.validate(full=True)
    assert parser.records == len(table) + len(parser.unreadable)
    return table.to_pylist(), parser.unreadable


@pytest.mark.parametrize("block_bytes", [64, 2**16])
@pytest.mark.parametrize(
    ("content", "ids", "unreadable"),
    [
        (A + b"\n" + B + b"\n", [1, 2], []),
        (A + b"\r\n\r\n" + B, [1, 2], []),
        (b"\xef\xbb\xbf" + A + b"\n" + B, [1, 2], []),
        (A + B + C, [1, 2, 3], []),
        (b"[" + A + b"," + B + b"]", [1, 2], []),
        (A + b"\0" * 500 + B + b"\n", [1, 2], [b"\0"]),
        (A[:150] + b"\0" * 500 + B[150:] + b"\n" + C, [3], [A[:150] + b"\0" + B[150:]]),
        (A + b"\nnull\n" + B, [1, 2], [b"null"]),
        (b"null\n" + B, [2], [b"null"]),
        (A + b'\n{"message":"rate limit"}\n', [1], [b'{"message":"rate limit"}']),
        (A + b"\n" + event(2**63), [1], [event(2**63)]),
        (A + b"\n" + event(2, at="soon"), [1], [event(2, at="soon")]),
        (A.replace("é".encode(), b"\xff") + b"\n", [1], []),
        (A.replace("é".encode(), b"\\ud83d") + b"\n", [1], []),
        (A.replace(b"org/", b"\xff") + b"\n" + B, [1, 2], []),
    ],
)
def test_damage_costs_only_the_damaged_records(content, ids, unreadable, block_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    rows, kept_aside = parse(content)
    assert ([row["id"] for row in rows], kept_aside) == (ids, unreadable)


def test_an_event_cut_off_anywhere_does_not_take_the_next_with_it():
    for cut in range(1, len(A)):
        rows, unreadable = parse(A[:cut] + B + b"\n" + C)
        assert ([row["id"] for row in rows], unreadable) == ([2, 3], [A[:cut]])


@pytest.mark.parametrize(
    "written",
    [
        "2012-06-14T22:01:42Z",
        "2012-06-14T15:01:42-07:00",
        "2012/06/14 15:01:42 -0700",
        "2012-06-14 22:01:42 UTC",
        "2012-06-14T22:01:42",
    ],
)
def test_every_date_spelling_is_the_same_instant(written):
    assert parse(event(at=written))[0][0]["created_at"] == datetime(2012, 6, 14, 22, 1, 42, tzinfo=UTC)


@pytest.mark.parametrize("actor", ["account-7", None])
def test_the_timeline_format_fills_the_same_columns(actor):
    repository = {"name": "repo", "owner": "org", "organization": "org", "url": "u", "size": 4}
    written = {
        "repository": repository,
        "actor": actor,
        "type": "WatchEvent",
        "created_at": "2012-06-14T01:00:00Z",
    }
    [row], _ = parse(json.dumps(written).encode())
    assert (row["id"], row["repo"], row["org"]["login"]) == (
        None,
        {"id": None, "name": "org/repo", "url": "u"},
        "org",
    )
    assert (row["actor"] and row["actor"]["login"]) == actor


def test_a_kept_payload_is_the_json_as_written():
    [row], _ = parse(A, keep_payload=True)
    assert row["payload"].encode() in A
    assert json.loads(row["payload"]) == json.loads(A)["payload"]


_SCRAPS = st.sampled_from([b"\0", b"\n", b"{", b"}", b'"', b"\\", b"[", b",", b"null", b"\xff", b'{"a":'])


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 40), _SCRAPS | st.binary(max_size=3)), max_size=4)
)
def test_fuzzed_lines_harm_no_neighbour_and_read_the_same_on_both_paths(edits):
    middle = event(10) + b"\n" + event(11) + event(12)
    for start, length, scrap in edits:
        middle = middle[:start] + scrap + middle[start + length :]
    for content in (b"\n".join([A, middle, B]), b"\n".join([A, middle.partition(b"\n")[0], B])):
        rows, unreadable = parse(content)
        assert (rows[0], rows[-1]) == tuple(parse(A + b"\n" + B)[0])
        kept = parse(content, keep_payload=True)
        assert (rows, unreadable) == (
            [{k: v for k, v in r.items() if k != "payload"} for r in kept[0]],
            kept[1],
        )
        with mock.patch.object(formats, "stripped", return_value=None):
            mended = parse(content, keep_payload=True)
        # Only the quick path sees that an event is whole although a newline has come between two of its tokens.
        if any(b"\n" in scrap for _, _, scrap in edits):
            assert all(row in kept[0] for row in mended[0])
        else:
            assert mended == kept


def test_a_damaged_block_leaves_the_rest_of_its_group_in_order(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2 * len(A))
    monkeypatch.setattr(events, "GROUP_BYTES", 10 * len(A))
    lines = [event(n, at="soon") if n == 17 else b"{" if n == 33 else event(n) for n in range(1, 51)]
    rows, unreadable = parse(b"\n".join(lines))
    assert [row["id"] for row in rows] == [n for n in range(1, 51) if n not in (17, 33)]
    assert unreadable == [event(17, at="soon"), b"{"]


def test_a_pretty_printed_file_is_refused():
    with pytest.raises(BadHourError, match="one event a line"):
        parse(json.dumps(json.loads(A), indent=2).encode())


def test_deep_nesting_is_set_aside():
    deep = b'{"a":' * 200_000
    rows, unreadable = parse(A + b"\n" + deep + b"\n" + B)
    assert ([row["id"] for row in rows], unreadable) == ([1, 2], [deep])


def test_an_endless_line_is_refused_at_the_limit():
    class Endless(io.RawIOBase):
        served = 0

        def readinto(self, space):
            self.served += len(space)
            space[:] = b"x" * len(space)
            return len(space)

    with pytest.raises(BadHourError, match="over 32 MiB"):
        list(blocks.read(file := Endless(), compressed=False))
    assert file.served < 2 * blocks.MAX_LINE_BYTES


def test_a_gzip_bomb_is_refused_early(monkeypatch):
    monkeypatch.setattr(blocks, "INFLATION_ALLOWANCE", 2**20)
    bomb = io.BytesIO(gzip.compress(b"\n" * 2**24) * 1000)
    with pytest.raises(BadHourError, match="inflates to over"):
        for _ in blocks.read(bomb, compressed=True):
            pass
    assert bomb.tell() <= 2**20


def test_an_hour_of_junk_is_refused():
    with pytest.raises(BadHourError, match="over 10,000 unreadable"):
        parse(b"junk\n" * 20_000)
