"""A read that starts at a cursor, and moves it when told to."""

from typing import Any

from ._errors import Conflict, OutcomeUnknown
from ._link import Link, checked_name, store_path
from ._read import Read


def list_cursors(link: Link, store: str) -> tuple[int, dict[str, int]]:
    """One attempt at the store's generation, and its cursors' offsets."""
    reply = link.open("GET", f"{store_path(store)}/cursors")
    generation = link.figure(reply, "generation")
    return generation, {cursor["name"]: cursor["offset"] for cursor in link.parse(reply)["cursors"]}


class Consumer(Read):
    """Gives the entries from a cursor on. `Client.consumer` makes one. Only `commit` moves the cursor."""

    def __init__(self, link: Link, store: str, cursor: str, query: dict[str, Any], *, wait: bool) -> None:
        self._store = store
        self._cursor = checked_name(cursor)
        # Where the cursor was last seen, unless it is new.
        self._committed: int | None = None
        # Where commits that got no answer may have put it.
        self._in_doubt: set[int] = set()
        super().__init__(link, store, query, wait=wait)

    def commit(self) -> None:
        """Moves the cursor past all that was given so far. Raises `Conflict` if someone else has moved it."""
        offset = self._arrived[0].offset if self._arrived else self._next
        if self.generation is None or (offset == self._committed and not self._in_doubt):
            return
        self._link.patience().repeat(lambda: self._move_to(offset))
        self._committed = offset
        self._in_doubt.clear()

    def _locate(self) -> None:
        generation, cursors = list_cursors(self._link, self._store)
        self._committed = cursors.get(self._cursor)
        self._rest |= {"generation": generation, "offset": self._committed}

    def _move_to(self, offset: int) -> None:
        try:
            self._put(offset, self._start if self._committed is None else self._committed)
        except Conflict as conflict:
            found = conflict.details.get("offset")
            if found is None or not (found in self._in_doubt or self._is_still_new()):
                raise
            self._put(offset, found)

    def _is_still_new(self) -> bool:
        """A new cursor stands at the first offset, which a trim moves."""
        return self._committed is None and self._cursor not in list_cursors(self._link, self._store)[1]

    def _put(self, offset: int, expected: int) -> None:
        query = {"expect_offset": expected, "generation": self.generation}
        path, body = f"{self._path}/cursors/{self._cursor}", b'{"offset":%d}' % offset
        try:
            self._link.parse(self._link.open("PUT", path, query, body=body))
        except OutcomeUnknown:
            self._in_doubt.add(offset)
            raise
