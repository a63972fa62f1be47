"""The way in."""

import atexit
import io
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self, Unpack

from ._consumer import Consumer, list_cursors
from ._counts import Counts
from ._errors import Unavailable
from ._link import LONG_ANSWER_TIME, Link, checked_name, store_path
from ._merged import MergedRead
from ._producer import MAX_PENDING, Producer
from ._pusher import Pusher, encode
from ._query import Filter, Query, Search, parameters, store_list
from ._read import Read

if TYPE_CHECKING:
    import pandas
    import polars

IDLE_PUSHERS = 1024


class Client:
    """A bucketlog server. Threads may share one.

    `url` and `token` default to `BUCKETLOG_URL` and `BUCKETLOG_TOKEN`. Each call keeps trying a server that is away or
    busy for `retry_for` seconds.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_for: float = 30.0) -> None:
        self._link = Link(url, token, retry_for)
        self._lock = threading.Lock()
        self._producers: list[Producer] = []
        # By process and store. A store remembers only so many producer ids, so `push` uses each again.
        self._idle_pushers: dict[tuple[int, str], list[Pusher]] = {}

    def producer(self, store: str, *, max_pending: int = MAX_PENDING) -> Producer:
        """A producer that holds at most `max_pending` bytes. It closes with this client, or else at exit."""
        producer = Producer(self._link, store, max_pending)
        with self._lock:
            if not self._producers:
                atexit.register(self.close)
            self._producers = [*(other for other in self._producers if not other.closed), producer]
        return producer

    def push(self, store: str, records: Iterable[Mapping[str, Any]], *, expect_offset: int | None = None) -> int:
        """Stores all the records or none, and gives the first one's offset, which must be `expect_offset` if given."""
        lines, key = b"".join(map(encode, records)), (os.getpid(), store)
        with self._lock:
            idle = self._idle_pushers.get(key)
            pusher = idle.pop() if idle else Pusher(self._link, store)
        try:
            return pusher.push(lines, expect_offset)
        finally:
            with self._lock:
                self._idle_pushers.setdefault(key, []).append(pusher)
                if len(self._idle_pushers) > IDLE_PUSHERS:
                    del self._idle_pushers[next(iter(self._idle_pushers))]

    def read(self, store: str, **query: Unpack[Query]) -> Read:
        """The records that the store has now."""
        return Read(self._link, store, parameters(query, Query))

    def follow(self, store: str, *, wait: bool = False, **query: Unpack[Query]) -> Read:
        """Goes on into new records, until the store is closed. With `wait`, the store need not exist yet."""
        return Read(self._link, store, parameters(query, Query) | {"follow": True}, wait=wait)

    def read_stores(self, stores: str | Sequence[str], **query: Unpack[Query]) -> MergedRead:
        """The records that these stores have now, by push time. `stores` are names and patterns, such as `app-*`."""
        return MergedRead(self._link, parameters(query, Query) | {"stores": store_list(stores)})

    def follow_stores(self, stores: str | Sequence[str], *, wait: bool = False, **query: Unpack[Query]) -> MergedRead:
        """Goes on into new records, and into new stores that match. With `wait`, a named store need not exist yet."""
        following = {"stores": store_list(stores), "follow": True, "wait": wait}
        return MergedRead(self._link, parameters(query, Query) | following)

    def count(
        self,
        store: str | None = None,
        *,
        stores: str | Sequence[str] | None = None,
        by: str | Sequence[str] = (),
        every: timedelta | str | None = None,
        limit: int | None = None,
        **search: Unpack[Search],
    ) -> Counts:
        """Counts what a read of `store`, or of the patterns in `stores`, would give. `limit` is on the groups."""
        if (store is None) == (stores is None):
            raise TypeError("give either a store or stores")
        grouping = {
            "stores": checked_name(store or "") if stores is None else store_list(stores),
            "by": [by] if isinstance(by, str) else list(by),
            "every": f"{every // timedelta(microseconds=1)}us" if isinstance(every, timedelta) else every,
            "limit": limit,
            "stats": True,
        }
        asked = parameters(search, Search) | grouping

        def attempt() -> Counts:
            return Counts.of(self._link.parse(self._link.open("GET", "v1/counts", asked, answer_time=LONG_ANSWER_TIME)))

        return self._link.patience().repeat(attempt)

    def consumer(self, store: str, cursor: str, *, follow: bool = True, **query: Unpack[Filter]) -> Consumer:
        """Follows from a cursor, and waits for a store that does not exist yet. Without `follow` it does neither."""
        return Consumer(self._link, store, cursor, parameters(query, Filter) | {"follow": follow}, wait=follow)

    def parquet(self, store: str, *, envelope: bool = False, **query: Unpack[Query]) -> bytes:
        """The records as a Parquet file. `envelope` adds the columns `_offset` and `_time`."""
        path = f"{store_path(store)}/records"
        export = parameters(query, Query) | {"format": "parquet", "envelope": envelope}

        def download() -> bytes:
            file = io.BytesIO()
            with closing(self._link.open("GET", path, export, answer_time=LONG_ANSWER_TIME)) as reply:
                file.writelines(self._link.chunks(reply))
            # A proxy may end a reply early without a sign. The file's own end tells.
            if file.tell() <= len(b"PAR1") or not file.getvalue().endswith(b"PAR1"):
                raise Unavailable("the Parquet file ended early")
            return file.getvalue()

        return self._link.patience().repeat(download)

    def to_polars(self, store: str, *, envelope: bool = False, **query: Unpack[Query]) -> "polars.DataFrame":
        """The records as a table. Needs `bucketlog[polars]`."""
        import polars

        return polars.read_parquet(self.parquet(store, envelope=envelope, **query))

    def to_pandas(self, store: str, *, envelope: bool = False, **query: Unpack[Query]) -> "pandas.DataFrame":
        """The records as a table. Needs `bucketlog[pandas]`."""
        import pandas

        file = io.BytesIO(self.parquet(store, envelope=envelope, **query))
        # NumPy's types would make floats of a column of integers that has a gap.
        return pandas.read_parquet(file, dtype_backend="pyarrow")

    def stores(self, prefix: str | None = None) -> Iterator[str]:
        """The stores' names, in order."""
        return (store["name"] for store in self._list(prefix))

    def delete_prefix(self, prefix: str) -> list[str]:
        """Deletes each store whose name begins with `prefix`, which may not be empty, and gives their names."""
        listed = list(self._list(checked_name(prefix)))
        for store in listed:
            # A repeat must not delete a new store of the same name.
            self._link.call("DELETE", store_path(store["name"]), {"generation": store["generation"]})
        return [store["name"] for store in listed]

    def _list(self, prefix: str | None) -> Iterator[dict[str, Any]]:
        after = None
        while True:
            page = self._link.call("GET", "v1/stores", {"prefix": prefix, "after": after, "fields": False})
            yield from page["stores"]
            if (after := page["next"]) is None:
                return

    def info(self, store: str) -> dict[str, Any]:
        """Describes a store, as `bucketlog info --json` does."""
        return self._link.call("GET", store_path(store))

    def index(self, store: str) -> dict[str, Any]:
        """Brings the store's index up to its persisted records.

        It gives `indexed`, `index_bytes`, `mended` and `damaged_objects`.
        """

        def attempt() -> dict[str, Any]:
            reply = self._link.open("POST", f"{store_path(store)}/index", {}, answer_time=LONG_ANSWER_TIME)
            return self._link.parse(reply)

        return self._link.patience().repeat(attempt)

    def drop_index(self, store: str) -> bool:
        """Removes the store's index, and tells whether it had one."""
        return bool(self._link.call("DELETE", f"{store_path(store)}/index")["deleted"])

    def close_store(self, store: str) -> None:
        """Has the store refuse pushes from now on, which ends its followers."""
        # A repeat must not close a new store of the same name.
        self._link.call("POST", f"{store_path(store)}/close", {"generation": self.info(store)["generation"]})

    def cursors(self, store: str) -> dict[str, int]:
        """The offset of each of the store's cursors."""
        return self._link.patience().repeat(lambda: list_cursors(self._link, store))[1]

    def set_cursor(self, store: str, cursor: str, offset: int) -> None:
        """Has the cursor's next consumer start at `offset`."""
        path = f"{store_path(store)}/cursors/{checked_name(cursor)}"
        self._link.call("PUT", path, {"generation": self.info(store)["generation"]}, b'{"offset":%d}' % offset)

    def close(self) -> None:
        """Closes its producers, which may raise `Undelivered`, and then its connections. Its open reads raise."""
        with self._lock:
            producers, self._producers = self._producers, []
            atexit.unregister(self.close)
        with ExitStack() as closing_all:
            closing_all.callback(self._link.close)
            for producer in producers:
                closing_all.callback(producer.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
