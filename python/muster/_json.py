"""Between Python's values and the API's JSON."""

import base64
import dataclasses
import os
import typing
from collections.abc import Callable
from datetime import datetime, timedelta
from types import UnionType
from typing import Any, TypeVar

T = TypeVar("T")
#: What `json.loads` gives.
Json = Any
Text = str | bytes | os.PathLike[str]


def from_text(text: Text) -> Json:
    """An argument, variable or path, which on Unix is any bytes."""
    raw = os.fsencode(text)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(raw).decode()}


def to_bytes(text: Json) -> bytes:
    """The reverse of `from_text`."""
    return text.encode() if isinstance(text, str) else base64.b64decode(text["base64"])


def plain(value: object) -> Json:
    """What stands in JSON for a `value` that it has no form for."""
    if isinstance(value, bytes | os.PathLike):
        return from_text(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, range):
        return f"{value[0]}-{value[-1]}:{value.step}" if value else ""
    raise TypeError(f"a job cannot hold a {type(value).__name__}")


def view(kind: type[T], answer: Json) -> T:
    """Reads an `answer` as a view of that `kind`, leaving out the fields that it does not have."""
    return typing.cast(T, _reader(kind)(answer))


_readers: dict[object, Callable[[Json], object]] = {}


def _reader(kind: object) -> Callable[[Json], object]:
    if kind not in _readers:
        _readers[kind] = _new_reader(kind)
    return _readers[kind]


def _new_reader(kind: object) -> Callable[[Json], object]:
    if kind is datetime:
        return datetime.fromisoformat
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = [(field.name, _reader(field.type)) for field in dataclasses.fields(kind)]
        return lambda answer: kind(*(read(answer.get(name)) for name, read in fields))
    if typing.get_origin(kind) is list:
        read_item = _reader(typing.get_args(kind)[0])
        return lambda answer: list(map(read_item, answer))
    if isinstance(kind, UnionType):
        read_present = _reader(typing.get_args(kind)[0])
        return lambda answer: None if answer is None else read_present(answer)
    return lambda answer: answer
