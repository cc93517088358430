"""Kubernetes quantities, such as `500m` and `2Gi`."""

import re
from decimal import Decimal
from functools import lru_cache

_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,3})|(?P<suffix>[KMGTPE]i|[numkMGTPE]?))"
)
_SCALES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("num", -3)},
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["", *"kMGTPE"])},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}
_LARGEST = Decimal(2**63 - 1)  # Kubernetes caps a quantity here too
_MAX_CHARACTERS = 64


@lru_cache(maxsize=4096)
def quantity(text: str) -> float:
    """In base units: cores or bytes."""
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    if match is None:
        raise ValueError("is not a quantity")
    exponent = match["exponent"]
    scale = Decimal(10) ** int(exponent) if exponent else _SCALES[match["suffix"]]
    return float(max(min(Decimal(match["number"]) * scale, _LARGEST), -_LARGEST))
