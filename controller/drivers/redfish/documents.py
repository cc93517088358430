"""Reading Redfish documents, in which firmware leaves out, nulls and mistypes whatever it likes."""

from typing import Any


def dig(document: object, *keys: str | int) -> Any:
    """The value at a path, or None."""
    value: Any = document
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


def link_in(document: object, *keys: str | int) -> str | None:
    link = dig(document, *keys, "@odata.id")
    return link if isinstance(link, str) else None


def is_shared(chassis: object) -> bool:
    """Whether it is an enclosure, whose readings and cap are not one node's."""
    return dig(chassis, "Links", "ComputerSystems", 1) is not None
