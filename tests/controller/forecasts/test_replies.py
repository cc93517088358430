import copy
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.sources import Panels, Turbine
from controller.errors import UserError
from controller.forecasts.files import ReadOptions, read_forecast
from controller.forecasts.units import Quantity
from tests.support import replies

NOON = datetime(2027, 3, 20, 12, tzinfo=UTC).timestamp()  # an equinox
CARBON = {"quantity": Quantity.CARBON}
CURVE = [{"metresPerSecond": speed, "watts": w} for speed, w in ((3, 0), (13, 5000), (25, 5000))]
TURBINE = Turbine(hub_metres=10, curve=CURVE)

CASES = [
    (replies.forecast_solar(NOON), {}, 0, [300, 400, 100, 0]),
    (replies.solcast(NOON), {}, 0, [1500, 250]),
    (replies.solcast(NOON), {"column": "pv_estimate10"}, 0, [750, 125]),
    (replies.carbon_uk(NOON, (145, None, 151)), CARBON, 0, [145, 145, 151]),
    ({"data": {"regionid": 1, **replies.carbon_uk(NOON)}}, CARBON, 0, [145, 151]),
    ({"data": [{"regionid": 1, **replies.carbon_uk(NOON)}]}, CARBON, 0, [145, 151]),
    (replies.electricity_maps(NOON), CARBON, 0, [326, 297]),
    (
        replies.open_meteo(NOON, shortwave_radiation=[100, 300, None]),
        {"column": "shortwave_radiation", "scale": 2},
        -1,
        [200, 600],
    ),
    # 0, 8, 20 and 30 m/s: still, half way up the curve, at full power, and stopped for a storm.
    (
        replies.open_meteo(NOON, wind_speed_10m=[0, 28.8, 72, 108]),
        {"turbine": TURBINE},
        0,
        [1250, 3750, 2500],
    ),
]


def read(folder, document, **options):
    (folder / "reply.json").write_text(json.dumps(document))
    return read_forecast(folder / "reply.json", ReadOptions(**options))


@pytest.mark.parametrize(("document", "options", "first_hour", "values"), CASES)
def test_each_service_keeps_its_units_and_periods(tmp_path, document, options, first_hour, values):
    series = read(tmp_path, document, **options)
    assert series.values.tolist() == pytest.approx(values)
    assert series.edges.tolist() == [NOON + (first_hour + n) * 3600 for n in range(len(values) + 1)]


def test_forecast_solar_names_the_zone_of_its_local_times(tmp_path):
    watts = {"2027-03-20 13:00:00": 100, "2027-03-20 14:00:00": 300}
    document = {"result": {"watts": watts}, "message": {"info": {"timezone": "Europe/Berlin"}}}
    assert read(tmp_path, document).start == NOON


def test_a_variable_that_the_weather_model_lacks_is_passed_over(tmp_path):
    weather = replies.open_meteo(NOON, wind_speed_10m=[None] * 2, wind_speed_80m=[72, 72])
    weather["hourly_units"]["wind_speed_10m"] = "undefined"
    assert read(tmp_path, weather, turbine=TURBINE).values.tolist() == [5000]  # 14.9 m/s at 10 m


def test_panels_yield_by_their_angle_to_the_sun(tmp_path):
    sky = {"shortwave_radiation": [600] * 3, "diffuse_radiation": [100] * 3}
    weather = replies.open_meteo(NOON - 3 * 3600, temperature_2m=[0] * 3, **sky)

    def morning(tilt, azimuth):
        panels = Panels(peak_watts=1000, tilt=tilt, azimuth=azimuth)
        return read(tmp_path, weather, panels=panels).values[-1]

    # Level panels get all 600 W/m², are at 19 °C, and lose 17.4% on the way to the socket.
    assert morning(0, 180) == pytest.approx(600 * (1 + 0.0037 * 6) * 0.826, rel=0.01)
    assert morning(45, 180) > morning(45, 90) > morning(45, 270) > morning(45, 0)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"result": "", "message": {"type": "error", "text": "Rate limit"}}, "error from the"),
        (replies.open_meteo(NOON, shortwave_radiation=[1, 2]), "--panels or --turbine"),
        (replies.carbon_uk(NOON), "give --series carbon"),
        (replies.solcast(NOON, (1, float("nan"))), "line 1: is not JSON"),
        (replies.solcast(NOON, (1, -1)), "impossible value -1000 W"),
        (replies.solcast(253_402_000_000), "outside the years"),
        ([], "is not a reply from"),
    ],
)
def test_what_is_no_forecast_is_refused(tmp_path, document, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, document)


JUNK = [None, True, -1, 0, 1e308, "", "NaN", "9999-12-31T23:59:59Z", "PT0M", [], [[]], {}, {"a": 1}]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(case=st.sampled_from(CASES), junk=st.sampled_from(JUNK), data=st.data())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_damaged_reply_gives_a_sound_forecast_or_a_user_error(tmp_path_factory, case, junk, data):
    inner = document = copy.deepcopy(case[0])
    while True:
        key = data.draw(
            st.sampled_from(list(inner if isinstance(inner, dict) else range(len(inner))))
        )
        if not isinstance(inner[key], dict | list) or data.draw(st.integers(0, 3)) == 3:
            break
        inner = inner[key]
    inner[key] = junk
    try:
        series = read(tmp_path_factory.getbasetemp(), document, **case[1])
    except UserError:
        return
    assert len(series.edges) == len(series.values) + 1
    assert np.all(np.diff(series.edges) > 0)
    assert np.all(np.isfinite(series.values) & (series.values >= 0))
