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
