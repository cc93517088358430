"""A forecast in a file that some server offers, read as `wattshed forecast` would read it."""

import re
from pathlib import PurePosixPath

from pydantic import TypeAdapter
from yarl import URL

from controller.api.sources import File
from controller.errors import UserError
from controller.files import Received
from controller.forecasts.units import Quantity
from controller.outbound import Request, bearer
from policies.model.series import Series


def request(spec: File, token: str | None) -> Request:
    return Request(spec.url, headers={"Accept": "*/*", **bearer(token)})


def read(spec: File, content: bytes, quantity: Quantity, max_bytes: int) -> Series:
    """The reader's own messages quote the file, so none of them is passed on.

    They would let whoever edits an envelope read any page that the operator can reach.
    """
    # Here, so that an operator with no such source does not load pandas.
    from controller.forecasts.files import ReadOptions, read_forecast
    from controller.forecasts.files.reading import limits_for

    endings = "".join(PurePosixPath(URL(spec.url).path).suffixes[-2:])
    file = Received(f"file.{spec.format}" if spec.format else f"file{endings}", content)
    given = spec.model_dump(by_alias=False, exclude={"url", "format"})
    options = TypeAdapter(ReadOptions).validate_python({"quantity": quantity, **given})
    try:
        return read_forecast(file, options, limits_for(max_bytes))
    except UserError as error:
        flags = set(re.findall(r"--([a-z-]+)", str(error)))
        fields = [
            f"file.{field.alias}"
            for name, field in File.model_fields.items()
            if name in given and name.replace("_", "-") in flags
        ]
        advice = f"it may need {' or '.join(fields)}" if fields else f"it is no {quantity} forecast"
        raise UserError(f"{advice}; wattshed forecast show on a copy says why") from None
