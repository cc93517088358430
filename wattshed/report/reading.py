"""Fetches the stored accounts, and opens the days that are asked for."""

from dataclasses import dataclass, field
from datetime import date
from http import HTTPStatus
from zoneinfo import ZoneInfo

from controller.api.accounts import DAY_KEY, ENVELOPE_ANNOTATION, MONTH_LABEL, Day
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import CONFIG_MAPS, ENVELOPES, Raw


@dataclass
class Book:
    """All that is stored of one envelope, which may no longer exist."""

    envelope: str
    exists: bool = True
    packed: dict[date, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # keys that are damaged, or a later version's
    _opened: dict[date, Day | None] = field(default_factory=dict)

    def on(self, day: date) -> Day | None:
        if day in self.packed and day not in self._opened:
            try:
                self._opened[day] = Day.unpacked(self.packed[day])
            except ValueError as error:
                self._opened[day] = None
                self.unread.append(f"{day} ({error})")
        return self._opened.get(day)

    def zone_on(self, day: date) -> ZoneInfo:
        """That of the nearest day that can be read."""
        nearest = filter(None, map(self.on, sorted(self.packed, key=lambda each: abs(each - day))))
        return ZoneInfo(next(nearest, Day()).time_zone)


async def fetch_books(api: Api, namespace: str, envelope: str | None) -> list[Book]:
    try:
        found = await api.items(CONFIG_MAPS.path(f"{namespace}/"), {"labelSelector": MONTH_LABEL})
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        raise UserError(
            f"the accounts name every team, so reading them takes the right to list ConfigMaps in "
            f"namespace {namespace}, which you lack"
        ) from None
    books = books_in(found)
    if not books:
        raise UserError(
            f"namespace {namespace} has no accounts. The operator begins them within a minute of "
            "seeing a PowerEnvelope; if it runs in another namespace, give that with -n"
        )
    if envelope is not None and envelope not in books:
        raise UserError(f"there are no accounts of {envelope!r}, only of {', '.join(books)}")
    if (present := await _envelope_names(api)) is not None:
        for name, book in books.items():
            book.exists = name in present
    return [book for name, book in books.items() if envelope in (None, name)]


def books_in(config_maps: list[Raw]) -> dict[str, Book]:
    books: dict[str, Book] = {}
    for each in config_maps:
        metadata = each["metadata"]
        name = metadata.get("annotations", {}).get(ENVELOPE_ANNOTATION, metadata["name"])
        book = books.setdefault(name, Book(name))
        for key, stored in {**each.get("data", {}), **each.get("binaryData", {})}.items():
            if day := _day_of(key):
                book.packed[day] = stored
            else:
                book.unread.append(key)
    return dict(sorted(books.items()))


async def _envelope_names(api: Api) -> set[str] | None:
    """None if the caller may not know."""
    try:
        return {each["metadata"]["name"] for each in await api.items(ENVELOPES.path())}
    except ApiError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        return set() if error.not_found else None


def _day_of(key: str) -> date | None:
    try:
        return date.fromisoformat(key[:10]) if DAY_KEY.fullmatch(key) else None
    except ValueError:
        return None
