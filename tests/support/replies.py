"""Small replies in each forecast service's format, that begin at a given whole hour."""

from datetime import UTC, datetime


def iso(start, hours, layout="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(start + hours * 3600, UTC).strftime(layout)


def forecast_solar(start, watts=(0, 600, 200, 0)):
    by_time = {iso(start, hour): value for hour, value in enumerate(watts)}
    return {"result": {"watts": by_time}, "message": {"code": 0, "type": "success"}}


def solcast(start, kilowatts=(1.5, 0.25)):
    return {
        "forecasts": [
            {
                "pv_estimate": value,
                "pv_estimate10": value / 2,
                "period_end": iso(start, hour + 1, "%Y-%m-%dT%H:%M:%S.0000000Z"),
                "period": "PT60M",
            }
            for hour, value in enumerate(kilowatts)
        ]
    }


def open_meteo(start, **variables):
    """In the service's default units, with local times two hours ahead of UTC."""
    units = {"wind": "km/h", "temperature": "°C"}
    hours = range(len(next(iter(variables.values()))))
    return {
        "latitude": 50.0,
        "longitude": 0.0,
        "utc_offset_seconds": 7200,
        "hourly_units": {name: units.get(name.split("_")[0], "W/m²") for name in variables},
        "hourly": {"time": [iso(start, h + 2, "%Y-%m-%dT%H:%M") for h in hours], **variables},
    }


def carbon_uk(start, grams=(145, 151)):
    return {
        "data": [
            {
                "from": iso(start, hour, "%Y-%m-%dT%H:%MZ"),
                "to": iso(start, hour + 1, "%Y-%m-%dT%H:%MZ"),
                "intensity": {"forecast": value, "actual": None},
            }
            for hour, value in enumerate(grams)
        ]
    }


def electricity_maps(start, grams=(326, 297)):
    entries = [{"carbonIntensity": g, "datetime": iso(start, h)} for h, g in enumerate(grams)]
    return {"zone": "DE", "forecast": entries}


def energy_charts(start, per_mwh=(85.67, -3.2, None)):
    times = [int(start) + 900 * step for step in range(len(per_mwh))]
    return {"unix_seconds": times, "price": list(per_mwh), "unit": "EUR / MWh"}


def octopus(start, pence=(20, -1.5)):
    rates = [
        {
            "value_exc_vat": value,
            "value_inc_vat": value * 1.05,
            "valid_from": iso(start, step / 2),
            "valid_to": iso(start, (step + 1) / 2),
            "payment_method": None,
        }
        for step, value in enumerate(pence)
    ]
    return {"count": len(rates), "next": None, "previous": None, "results": rates[::-1]}


def auction(start, by_position, minutes=15, sequence=None, contract="A01"):
    """One of ENTSO-E's TimeSeries, of two hours."""
    tag = "classificationSequence_AttributeInstanceComponent.position"
    ends = [iso(start, hours, "%Y-%m-%dT%H:%MZ") for hours in (0, 2)]
    points = "".join(
        f"<Point><position>{position}</position><price.amount>{price}</price.amount></Point>\n"
        for position, price in by_position.items()
    )
    return f"""<TimeSeries>{f"<{tag}>{sequence}</{tag}>" if sequence else ""}
<contract_MarketAgreement.type>{contract}</contract_MarketAgreement.type>
<price_Measure_Unit.name>MWH</price_Measure_Unit.name><curveType>A03</curveType>
<Period><timeInterval><start>{ends[0]}</start><end>{ends[1]}</end></timeInterval>
<resolution>PT{minutes}M</resolution>{points}</Period></TimeSeries>"""


def entsoe(*auctions):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<Publication_MarketDocument xmlns="urn:iec62325.351:tc57wg16:451-3:publicationdocument:7:3">
{"".join(auctions)}</Publication_MarketDocument>"""


def event(name, start, *values, kind="IMPORT_CAPACITY_LIMIT", units="KW", each="PT1H", **fields):
    """An OpenADR 3 event with an interval for each value."""
    return {
        "id": name,
        "programID": "p1",
        "createdDateTime": iso(start, -1),
        "payloadDescriptors": [{"payloadType": kind, "units": units}],
        "intervalPeriod": {"start": iso(start, 0), "duration": each},
        "intervals": [
            {"id": index, "payloads": [{"type": kind, "values": [value]}]}
            for index, value in enumerate(values)
        ],
        **fields,
    }
