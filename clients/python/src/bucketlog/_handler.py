"""A `logging` handler that sends through a producer."""

import json
import logging
import math
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from typing import Any

from ._errors import Undelivered
from ._link import Link, checked_name
from ._producer import IS_SENDING, LOG, MAX_PENDING, Producer

# How long a burst may hold up one logging call.
FULL_TIME = 1.0

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LOGGERS_OF_A_PUSH = (LOG.name, "httpx", "httpcore")
_TRACES = logging.Formatter()


class Handler(logging.Handler):
    """Stores each log record as JSON. While the server is away it keeps `max_pending` bytes, and then drops records.

    `flush`, `close` and the program's exit each wait at most `timeout` seconds.
    """

    def __init__(
        self,
        store: str,
        url: str | None = None,
        token: str | None = None,
        *,
        level: int | str = logging.NOTSET,
        max_pending: int = MAX_PENDING,
        timeout: float = 5.0,
    ) -> None:
        self._link = Link(url, token, retry_for=math.inf)
        self._store = checked_name(store)
        self._max_pending = max_pending
        self._timeout = timeout
        self._producer: Producer | None = None
        self._pid = os.getpid()
        self._dropped = 0
        self._at_exit: Finalize[None] | None = None
        super().__init__(level)

    def to_json(self, record: logging.LogRecord) -> dict[str, Any]:
        """What is stored. Override it for other fields; a formatter is not used."""
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = _TRACES.formatException(record.exc_info)
        elif record.exc_text:
            fields["exception"] = record.exc_text
        if record.stack_info:
            fields["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in _NOT_EXTRA:
                fields[f"extra_{name}" if name in fields else name] = value
        return fields

    def handle(self, record: logging.LogRecord) -> bool:
        # What a push logs would cause the next. This comes before the handler's lock, because `close` holds that
        # while it waits for the sender.
        if IS_SENDING.get() and record.name.split(".")[0] in _LOGGERS_OF_A_PUSH:
            if record.name == LOG.name:
                _complain(record.getMessage())
            return False
        return super().handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = {name: _storable(value) for name, value in self.to_json(record).items()}
            producer = self._started()
            if self._dropped:
                # No waiting now, or an absent server would cost each call that time.
                producer.send(self._note_of_drops(), timeout=0)
                self._dropped = 0
            producer.send(fields, FULL_TIME)
        except TimeoutError:
            self._dropped += 1
        except Exception:  # noqa: BLE001 - A handler reports its failures, and never raises them.
            self.handleError(record)

    def flush(self) -> None:
        if (producer := self._to_wait_for()) is not None:
            try:
                with suppress(TimeoutError):
                    producer.flush(self._timeout)
            except Undelivered as undelivered:
                _complain(undelivered)

    def close(self) -> None:
        self.acquire()
        try:
            if (producer := self._to_wait_for()) is not None:
                self._stop(producer)
        finally:
            self.release()
            super().close()

    def _started(self) -> Producer:
        """Starts anew after a close, as a `FileHandler` does, and after a fork."""
        if self._producer is None or self._pid != os.getpid():
            self._link.connect()
            self._producer = Producer(self._link, self._store, self._max_pending)
            self._pid, self._dropped = os.getpid(), 0
        # `logging` closes no handler at the exit of a worker of `multiprocessing`, nor one from before a `dictConfig`.
        if self._at_exit is None or not self._at_exit.still_active():
            self._at_exit = Finalize(None, self.close, exitpriority=0)
        return self._producer

    def _to_wait_for(self) -> Producer | None:
        # `dictConfig` flushes and closes even the handlers that stay in use. It holds this lock meanwhile, without
        # which httpx sends nothing.
        is_configuring = getattr(getattr(logging, "_lock", None), "_is_owned", lambda: False)()
        return None if is_configuring or self._pid != os.getpid() else self._producer

    def _stop(self, producer: Producer) -> None:
        self._producer = None
        if self._at_exit is not None:
            self._at_exit.cancel()
        if self._dropped:
            note = self._note_of_drops()
            _complain(note["message"])
            with suppress(TimeoutError):
                producer.send(note, timeout=0)
        try:
            producer.close(self._timeout)
        except Undelivered as undelivered:
            _complain(undelivered)
        finally:
            before = IS_SENDING.set(True)
            self._link.close()
            IS_SENDING.reset(before)

    def _note_of_drops(self) -> dict[str, Any]:
        message = f"{self._dropped} log records for {self._store} were dropped, as the server was slow or away"
        note = {"name": LOG.name, "levelname": "WARNING", "levelno": logging.WARNING, "msg": message}
        return Handler.to_json(self, logging.makeLogRecord(note | {"dropped": self._dropped}))


def _storable(value: object) -> object:
    """The value as JSON holds it, or else as text. A file's name, say, may have bytes that are no UTF-8."""
    if not isinstance(value, str):
        with suppress(TypeError, ValueError, RecursionError):
            return json.loads(json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode())
    return str(value).encode(errors="backslashreplace").decode()


def _complain(trouble: object) -> None:
    # The log is what has failed, and standard error may be closed too.
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"bucketlog: {trouble}\n")
