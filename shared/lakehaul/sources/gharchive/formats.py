"""One event, in any format that the archive has used, rewritten in today's."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import farmhash
import msgspec

Event = dict[str, Any]

_Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None
_NULL = msgspec.Raw(b"null")
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))", re.IGNORECASE)
_ZONE = re.compile(r" (?=[+-]\d\d:?\d\d$)| UTC$")


class Lines(NamedTuple):
    """Events in today's format."""

    text: bytes
    events: int


class _Account(msgspec.Struct, gc=False, omit_defaults=True):
    id: _Id = None
    login: str | None = None
    display_login: str | None = None
    gravatar_id: str | None = None
    url: str | None = None
    avatar_url: str | None = None


class _Repo(msgspec.Struct, gc=False):
    id: _Id = None
    name: str | None = None
    url: str | None = None
    # The Timeline format (2012 to 2014) keeps these apart from the name.
    owner: _Account | str | None = None
    organization: _Account | str | None = None


class _Written(msgspec.Struct, gc=False):
    type: str
    created_at: str
    id: _Id = None
    actor: _Account | str | None = None
    actor_attributes: _Account | None = None
    repo: _Repo | None = None
    repository: _Repo | None = None
    org: _Account | str | None = None
    public: bool | None = None
    payload: msgspec.Raw = _NULL


class _Stripped(msgspec.Struct, gc=False, omit_defaults=True):
    """What is kept of an event in today's format, still as JSON."""

    id: msgspec.Raw
    type: msgspec.Raw
    created_at: msgspec.Raw
    actor: msgspec.Raw = _NULL
    repo: msgspec.Raw = _NULL
    org: msgspec.Raw = _NULL
    public: msgspec.Raw = _NULL
    # An event that has one of these is in an older format.
    repository: None = None
    actor_attributes: None = None


class _WithPayload(_Stripped):
    payload: msgspec.Raw = _NULL


_DECODER = msgspec.json.Decoder(_Written, strict=False)  # ids are written as text
_STRIPPER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(_Stripped)
_KEEPER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(_WithPayload)


def stripped(block: bytes, keep_payload: bool) -> Lines | None:
    """The block without what is not kept, if it is all well-formed and in today's format.

    msgspec checks and skips a payload in half the time that Arrow takes.
    """
    decoder = _KEEPER if keep_payload else _STRIPPER
    try:
        # `decode_lines` ignores where lines end, and would take part of a pretty-printed file.
        decoder.decode(block[: block.find(b"\n")])
        events = decoder.decode_lines(block)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    for event in events if keep_payload else ():
        event.payload = _text(event.payload)
    return encode(events)


def decode(text: bytes, keep_payload: bool) -> Event | None:
    """None unless the text is exactly one event with a type and a time."""
    try:
        try:
            written, fingerprint = _parse(text)
        except (msgspec.DecodeError, UnicodeError):  # perhaps only a message cut in the middle of a character
            written, fingerprint = _parse(_legible(text))
        created_at = _time(written.created_at)
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
        return None
    if not written.type.endswith("Event"):  # accounts inside a payload have a type and a time too
        return None
    repo = written.repo or written.repository
    if repo and repo.name and "/" not in repo.name and (owner := _account(repo.owner)) and owner.login:
        repo.name = f"{owner.login}/{repo.name}"
    actor = _account(written.actor)
    if written.actor_attributes and not isinstance(written.actor, _Account):
        actor = msgspec.structs.replace(
            written.actor_attributes, login=written.actor or written.actor_attributes.login
        )
    return {
        "id": None if written.id is None else str(written.id),
        "type": written.type,
        "actor": actor,
        "repo": repo,
        "org": _account(written.org or (repo.organization if repo else None)),
        "public": written.public,
        "created_at": created_at,
        "fingerprint": fingerprint,
        "payload": _text(written.payload) if keep_payload else None,
    }


def encode(events: Sequence[object]) -> Lines:
    return Lines(msgspec.json.Encoder().encode_lines(events), len(events))


def _parse(text: bytes) -> tuple[_Written, int | None]:
    """Without an id, also a hash that is negative, to stand in for one. Duplicates differ in their keys' order."""
    if (written := _DECODER.decode(text)).id is not None:
        return written, None
    content = msgspec.json.encode(msgspec.json.decode(text), order="sorted")
    return written, -1 - (farmhash.Fingerprint64(content) >> 1)


def _text(payload: msgspec.Raw) -> str | None:
    return None if payload == _NULL else str(payload, errors="replace")


def _legible(text: bytes) -> bytes:
    text = text.decode(errors="replace").encode()
    return _ESCAPE.sub(lambda match: rb"\ufffd" if match["lone"] else match[0], text)


def _account(written: _Account | str | None) -> _Account | None:
    return _Account(login=written) if isinstance(written, str) else written


def _time(text: str) -> datetime:
    """`2015-01-01T01:00:00Z`, `2012-06-14T15:01:42-07:00` or `2012/03/13 17:34:50 -0700`. No zone means UTC."""
    time = datetime.fromisoformat(_ZONE.sub("", text).replace("/", "-"))
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
