"""What goes wrong, by what the caller can do about it."""

from typing import Any


class Error(Exception):
    """A failed call. A push that raises one stored nothing, unless it is `OutcomeUnknown` or `Undelivered`."""

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = details or {}
        """The server's error, with its `type` and what else it holds. Empty if the server gave none."""


class NotFound(Error):
    """There is no such store."""


class Conflict(Error):
    """The store or cursor is not as expected: it was closed, deleted and made anew, pushed to or moved."""


class Trimmed(Error):
    """The records are trimmed away. `details["first_offset"]` is where the store now begins."""


class Unavailable(Error):
    """The server was away or busy for too long. It is safe to try again."""


class OutcomeUnknown(Error):
    """The records may or may not be stored."""


class Undelivered(Error):
    """A producer has records that it could not confirm. Each one's future has the reason."""

    failed = 0
    """How many are certainly not stored."""
    unknown = 0
    """How many may or may not be."""


_KINDS: dict[str, type[Error]] = {
    "not_found": NotFound,
    "conflict": Conflict,
    "closed": Conflict,
    "trimmed": Trimmed,
    "full": Unavailable,
    "busy": Unavailable,
    "too_slow": Unavailable,
    "unavailable": Unavailable,
    "outcome_unknown": OutcomeUnknown,
}


def refusal(problem: dict[str, Any]) -> Error:
    """The exception for an error that the server sent."""
    return _KINDS.get(problem["type"], Error)(problem["message"], problem)
