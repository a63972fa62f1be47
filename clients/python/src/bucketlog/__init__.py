"""A blocking client for a bucketlog server. Start with `Client`."""

from ._client import Client
from ._consumer import Consumer
from ._errors import Conflict, Error, NotFound, OutcomeUnknown, Trimmed, Unavailable, Undelivered
from ._handler import Handler
from ._producer import Producer
from ._query import Filter, Query
from ._read import Entry, Read

__all__ = [
    "Client",
    "Conflict",
    "Consumer",
    "Entry",
    "Error",
    "Filter",
    "Handler",
    "NotFound",
    "OutcomeUnknown",
    "Producer",
    "Query",
    "Read",
    "Trimmed",
    "Unavailable",
    "Undelivered",
]
