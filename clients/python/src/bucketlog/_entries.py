"""An iterator of entries that outlives its connection.

It asks for `progress`, so that a reply tells how far a search has come, and ends with a line that says so. A reply
that lacks that line is broken, however it ended.
"""

import json
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Self

import httpx2

from ._errors import Error, OutcomeUnknown, Unavailable, refusal
from ._link import Link, interrupt

# A follower's connection that lasted this long was sound, even if no record came.
SOUND = 5.0
# Between two looks for a store that does not exist yet.
WAIT_PAUSE = 0.5


@dataclass(frozen=True, slots=True)
class Entry:
    """A record, with its place in the store and the time of its push."""

    offset: int
    time: datetime | None
    record: dict[str, Any]
    match: bool = True
    """False for the context around a search's matches."""
    store: str | None = None
    """Its store, in a read of several."""


class Entries(ABC):
    """An iterator of entries, for one thread.

    It stops only when it is complete or closed. After an error, iterating again goes on from the same place.
    """

    def __init__(self, link: Link, query: dict[str, Any]) -> None:
        self._link = link
        # Asks for all that has not yet arrived.
        self._rest = query | {"progress": True}
        # Changes whenever the read moves.
        self._next = 0
        self._arrived: deque[Entry] = deque()
        self._is_complete = False
        self._closed = threading.Event()
        self._patience = link.patience(self._closed)
        self._reply: httpx2.Response | None = None
        self._lines: Iterator[list[bytes]] = iter(())
        self._connected_at = 0.0

    @abstractmethod
    def _connect(self) -> None:
        """Begins a reply from where the read stands. Leaves none if it is to wait for the store."""

    @abstractmethod
    def _take(self, line: object) -> None:
        """Takes a line of the reply that is not its last."""

    def _place(self) -> str:
        """Where the read stands, for a message."""
        return ""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Entry:
        while self._await_progress():
            if self._arrived:
                return self._arrived.popleft()
        raise StopIteration

    def batches(self) -> Iterator[list[Entry]]:
        """Gives the entries in lists, as they arrive. A list is empty where a search has only passed over records."""
        while self._await_progress():
            batch = list(self._arrived)
            self._arrived.clear()
            yield batch

    def close(self) -> None:
        """Ends the iteration. Another thread may call this."""
        self._closed.set()
        if (reply := self._reply) is not None:
            interrupt(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._disconnect()

    def __del__(self) -> None:
        # A loop that was left early would otherwise keep its connection in the client's pool.
        if getattr(self, "_reply", None) is not None:
            self._disconnect()

    def _await_progress(self) -> bool:
        """Waits until there are entries or the read has moved. False at its end."""
        stood = self._next
        while not self._closed.is_set():
            if self._arrived or self._next != stood:
                return True
            if self._is_complete:
                break
            try:
                self._receive()
            except (Unavailable, OutcomeUnknown) as error:
                if self._reply and self._rest.get("follow") and time.monotonic() - self._connected_at >= SOUND:
                    self._patience.renew()
                self._disconnect()
                if self._arrived or self._patience.wait(error) or self._closed.is_set():
                    continue
                self._patience.renew()
                raise Unavailable(f"the read broke off{self._place()}: {error}", error.details) from error
            except Error:
                self._disconnect()
                # What came before the failure is given first. Asking again then meets it again.
                if not self._arrived and not self._closed.is_set():
                    raise
            except BaseException:
                self._disconnect()
                raise
        self._disconnect()
        return False

    def _receive(self) -> None:
        if self._reply is None:
            self._connect()
            if self._reply is None:
                self._patience.renew()
                self._closed.wait(WAIT_PAUSE)
            return
        lines = next(self._lines, None)
        if lines is None:
            raise Unavailable("the reply ended early")
        try:
            for line in parse_lines(lines):
                match line:
                    case [{"end": _}]:
                        self._is_complete = True
                    case [{"error": problem}]:
                        raise refusal(problem)
                    case other:
                        self._take(other)
        except (ValueError, LookupError, TypeError) as cause:
            raise Error(self._link.strange_reply("it has a line that is no record")) from cause

    def _begin(self, reply: httpx2.Response) -> None:
        self._reply, self._lines, self._connected_at = reply, _lines(self._link, reply), time.monotonic()

    def _disconnect(self) -> None:
        reply, self._reply = self._reply, None
        if reply is not None:
            reply.close()


def _lines(link: Link, reply: httpx2.Response) -> Iterator[list[bytes]]:
    """The whole lines of each chunk. Only a line feed ends one, as a record may hold Unicode's other breaks."""
    unfinished: list[bytes] = []
    with closing(reply):
        for chunk in link.chunks(reply):
            *lines, tail = chunk.split(b"\n")
            if lines:
                lines[0] = b"".join([*unfinished, lines[0]])
                unfinished.clear()
                yield lines
            unfinished.append(tail)


def parse_lines(lines: list[bytes]) -> Iterable[object]:
    """One call for all lines takes half as long as one for each. If it fails, the lines before the bad one count."""
    with suppress(ValueError):
        if len(values := json.loads(b"[%b]" % b",".join(lines))) == len(lines):
            return list(values)
    return map(parse_line, lines)


def parse_line(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        # Python refuses an integer of thousands of digits, which must not stop a consumer for good.
        return json.loads(line, parse_int=lambda digits: int(digits) if len(digits) < 640 else Decimal(digits))
