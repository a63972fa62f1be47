"""Which records to read."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict


class Filter(TypedDict, total=False):
    """Chooses records by their content, and shapes them."""

    where: str | Sequence[str] | None
    """Conditions such as `user.id=42`, which must all hold."""
    grep: str | None
    ignore_case: bool
    fields: str | Sequence[str] | None
    omit: str | Sequence[str] | None
    flatten: bool | str | Sequence[str]


class Query(Filter, total=False):
    """Also chooses them by their place and time."""

    offset: int | None
    before: int | None
    last: int | None
    limit: int | None
    since: datetime | timedelta | None
    """A time, which is local if it has no zone, or an age."""
    until: datetime | timedelta | None
    desc: bool
    generation: int | None


def parameters(query: Mapping[str, Any], kind: type[Filter]) -> dict[str, Any]:
    """The query as the server takes it, in a form that means the same when it is sent again later."""
    if unknown := query.keys() - kind.__annotations__.keys():
        raise TypeError(f"{min(unknown)} is no option here; these are: {', '.join(kind.__annotations__)}")
    given = {name: value for name, value in query.items() if value is not None and value is not False}
    for name, value in given.items():
        if name in ("since", "until"):
            given[name] = _absolute(value)
        elif name == "where":
            given[name] = [value] if isinstance(value, str) else list(value)
        elif name in ("fields", "omit", "flatten") and not isinstance(value, (str, bool)):
            if any("," in field for field in value):
                raise ValueError(f"{name} cannot name a field with a comma")
            given[name] = ",".join(value) or None
    if isinstance(names := given.get("flatten"), str):
        # The comma tells a field named `true` from the word. To the server, an empty `flatten` means all.
        given["flatten"] = f"{names}," if names else None
    if "last" in given and "before" in given:
        given["last_before"] = given["before"]
    return given


def _absolute(time: object) -> str:
    if isinstance(time, timedelta):
        time = datetime.now(UTC) - time
    if not isinstance(time, datetime):
        raise TypeError(f"since and until take a datetime or a timedelta, not {time!r}")
    return time.astimezone(UTC).isoformat()
