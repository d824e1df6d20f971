"""Running one pickled call, and bringing back how it went."""

import io
import marshal
import pickle
import traceback
from concurrent.futures import Future
from types import CodeType
from typing import Any

import cloudpickle

from ..errors import RemoteError, RemoteTraceback
from .protocol import Outcome, Raised


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        # cloudpickle's own way drops the name of the code's file, which a traceback needs.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    pickled = io.BytesIO()
    _Pickler(pickled).dump(value)
    return pickled.getvalue()


def of_call(function: bytes, arguments: bytes) -> Outcome:
    """Each call unpickles a function of its own, or its result could depend on how calls were batched."""
    try:
        args, kwargs = pickle.loads(arguments)
        result = pickle.loads(function)(*args, **kwargs)
    except BaseException as error:
        return _raised(error)
    try:
        return dumps(result)
    except BaseException as error:
        error.add_note("The function returned, but its result cannot be pickled.")
        return _raised(error)


def _raised(error: BaseException) -> Raised:
    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    summary = "".join(traceback.format_exception_only(error)).strip()
    try:
        return Raised(dumps(error), summary, text)
    except BaseException:
        return Raised(None, summary, text)


def settle(future: Future[Any], outcome: Outcome, worker: str) -> None:
    """Gives `future` the result or the exception that came from `worker`."""
    if isinstance(outcome, Raised):
        error = _rebuilt(outcome)
        # Past any `__setattr__`, as that of a frozen dataclass.
        object.__setattr__(error, "__cause__", RemoteTraceback(f"in {worker}\n{outcome.traceback.rstrip()}"))
        future.set_exception(error)
        return
    try:
        result = pickle.loads(outcome)
    except Exception as error:
        error.add_note("The function returned, but its result cannot be unpickled here.")
        future.set_exception(error)
    else:
        future.set_result(result)


def _rebuilt(raised: Raised) -> BaseException:
    try:
        error = pickle.loads(raised.exception or b"")
    except Exception:
        error = None
    return error if isinstance(error, BaseException) else RemoteError(raised.summary)
