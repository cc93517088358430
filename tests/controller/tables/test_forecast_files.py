from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.errors import UserError
from controller.forecasts.files import DateOrder, Gaps, ReadOptions, read_forecast
from controller.forecasts.units import Quantity

BRUSSELS = "Europe/Brussels"
SIX = datetime(2027, 6, 21, 6, tzinfo=UTC).timestamp()


def read(folder, text, **options):
    path = folder / "forecast.csv"
    path.write_text(text.replace("|", "\n"))
    return read_forecast(path, ReadOptions(**options))


def hours(series, since=SIX):
    return ((series.edges - since) / 3600).tolist()


# Each says: 1,500 W from 06:00 UTC and 250 W from 07:00 to 08:00.
SPELLINGS = [
    ("time,watts|2027-06-21T06:00:00Z,1500|2027-06-21T07:00:00Z,250", {}),
    ("time,watts|2027-06-21T07:00Z,250|2027-06-21T06:00Z,1500", {}),
    ("time,power_kw|2027-06-20 23:00-07:00,1.5|2027-06-21 09:00 +0200,0.25", {}),
    ("Roof||Zeit;Leistung [kW]|21.06.2027 08:00;1,5|21.06.2027 09:00;0,25", {"timezone": BRUSSELS}),
    ("When (UTC),PV (MW)|6/21/27 6:00 AM,0.0015|6/21/27 7:00 AM,0.00025", {}),
    ("when,W|21 Jun 2027 06:00 GMT,1500|21 June 2027 09:00 CEST,250", {}),
    ("Date,Time,kWh|21/06/2027,06:00,1.5|21/06/2027,07:00,0.25", {"timezone": "utc"}),
    ("Day UTC,Slot,W|2027-06-21,06:00-07:00,1500|2027-06-21,07:00-08:00,250", {}),
    ("MTU (CET/CEST),W|21.06.2027 08:00 - 21.06.2027 09:00,1500|21.06.2027 09:00 - 10:00,250", {}),
    ("periodEnd,watts|2027-06-21T07:00Z,1500|2027-06-21T08:00Z,250", {}),
    ("time,watts|2027-06-21T07:00Z,1500|2027-06-21T08:00Z,250", {"period_end": True}),
    (f"timestamp,watts|{SIX:.0f},1500|{SIX + 3600:.0f}000,250", {}),
    ("time,watts|46559.25,1500|46559.2917,250", {"timezone": "UTC"}),
    ("time,P|20270621:0600,150|20270621:0700,25||P: power (W)", {"unit": "W", "scale": 10}),
    ("date,time,watts|46559,06:00,1500|46559,07:00,250", {"timezone": "UTC"}),
    ("time;pv|2027-06-21T06:00Z;1,5 kW|2027-06-21T07:00Z;0,25kW", {}),
    ("time,PV [W]|2027-06-21T06:00Z,1500 W|2027-06-21T07:00Z,250 W", {}),
    ("time,pv|-,kW|2027-06-21T06:00Z,1.5|2027-06-21T07:00Z,0.25", {}),
    ("t,Sun [kW],Wind [kW]|2027-06-21T06:00Z,1.5,9|2027-06-21T07:00Z,0.25,9", {"column": "sun"}),
    ("t,watts,°C|2027-06-21T06:00Z,1500,9|2027-06-21T07:00Z,250,9|2027-06-21T08:00Z,n/a,9", {}),
]


@pytest.mark.parametrize(("text", "options"), SPELLINGS)
def test_one_forecast_reads_the_same_in_every_spelling(tmp_path, text, options):
    series = read(tmp_path, text, **options)
    assert hours(series) == [0, 1, 2]
    assert series.values.tolist() == pytest.approx([1500, 250])


@pytest.mark.parametrize(
    ("name", "first", "refused"), [("pv", "950 W", "1.5 kW"), ("PV [kW]", "950 W", "950 W")]
)
def test_units_that_disagree_are_not_guessed_at(tmp_path, name, first, refused):
    with pytest.raises(UserError, match=f"'{refused}' is not a number"):
        read(tmp_path, f"time,{name}|2027-06-21T06:00Z,{first}|2027-06-21T07:00Z,1.5 kW")


def test_a_row_of_units_may_hold_just_a_currency(tmp_path):
    text = "time,EUR/MWh|,€|2027-06-21T06:00Z,120|2027-06-21T07:00Z,-5"
    assert read(tmp_path, text, quantity=Quantity.PRICE).values.tolist() == [0.12, -0.005]


def test_a_workbook_reads_like_its_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A sheet of notes comes first"])
    book.active = book.create_sheet()
    for row in (["Roof"], [], ["Time", "Power (kW)"]):
        book.active.append(row)
    book.active.append([datetime.fromisoformat("2027-06-21T08:00"), 1.234])
    book.active.append([datetime.fromisoformat("2027-06-21T08:59:59.999"), 2])
    book.save(tmp_path / "f.xlsx")
    series = read_forecast(tmp_path / "f.xlsx", ReadOptions(timezone=BRUSSELS))
    assert (hours(series), series.values.tolist()) == ([0, 1, 2], [1234, 2000])


TWO_ROWS = "|2027-06-21T06:00Z,1|2027-06-21T07:00Z,2"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,W|2027-06-21 06:00,1|2027-06-21 07:00,2", {}, "line 2.*no time zone; give --timezone"),
        ("t,W|01/06/2027 06:00Z,1|01/06/2027 07:00Z,2", {}, "give --dates"),
        ("t,W|01/06/2027,1|02/06/2027,2", {"timezone": "UTC"}, "give --dates"),
        ("t;W|2027-06-21T06:00Z;1.234|2027-06-21T07:00Z;2", {}, "give --decimal"),
        ("t,power" + TWO_ROWS, {}, "give --unit"),
        ("t,price" + TWO_ROWS, {"quantity": Quantity.PRICE}, "give --unit EUR/kWh"),
        ("t,gCO2/kWh" + TWO_ROWS, {}, "give --series carbon"),
        ("t,GHI (W/m²)" + TWO_ROWS, {}, "give --scale"),
        ("t,a [W],b [W]|2027-06-21T06:00Z,1,2", {}, "--column among 'a .W.', 'b .W.'"),
        ("issued,t,W|2027-06-20T06:00Z,2027-06-21T06:00Z,1", {}, "--time-column"),
        ("t,W" + TWO_ROWS + "|2027-06-21T07:00Z,3", {}, "line 4.*same time as on line 3"),
        ("t,W|2027-06-21T05:00Z,1|2027-06-21T05:30Z,NaN" + TWO_ROWS, {}, "line 3.*give --gaps"),
        ("t,W" + TWO_ROWS + "|9999-01-01T00:00Z,3", {}, "line 4.*not a time from 1990 to 2099"),
        ("t,W" + TWO_ROWS + "|2027-02-30T00:00Z,3", {}, "line 4.*not a time"),
        ("t,W" + TWO_ROWS + "|now,3", {}, "line 4.*not a time"),
        ("t,W" + TWO_ROWS + "|1972-01-01T00:00Z,3", {}, "line 4.*not a time from 1990 to 2099"),
        ("t,GW" + TWO_ROWS + "e300", {}, "impossible value"),
        ("t,W|2027-03-28 01:00,1|2027-03-28 02:00,2", {"timezone": BRUSSELS}, "clocks go forward"),
        ("t,W|2027-06-21T06:00Z,1", {}, "two values or more"),
        ("t,W", {}, "no rows"),
        ("t,W" + TWO_ROWS, {"timezone": "../Mars"}, "--timezone '../Mars' is not"),
        ("t,W" + TWO_ROWS, {"unit": "horsepower"}, "--unit 'horsepower' is not"),
        ("t,W" + TWO_ROWS, {"scale": float("nan")}, "--scale must be"),
    ],
)
def test_a_refusal_names_the_cause_or_the_flag(tmp_path, text, options, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, **options)


def test_an_oversized_file_is_refused_before_it_is_parsed(tmp_path):
    with pytest.raises(UserError, match="limit of 250,000 lines"):
        read(tmp_path, "t,W" + "|x,1" * 300_000)
    with pytest.raises(UserError, match="limit of 16 MiB"):
        read(tmp_path, "0" * 17 * 2**20)


@pytest.mark.parametrize(
    ("first", "second", "order", "start"),
    [
        ("01/06/2027 23:00Z", "02/06/2027 00:00Z", None, "2027-06-01T22:00Z"),
        ("01/06/2027 23:00Z", "01/07/2027 00:00Z", None, "2027-01-06T22:00Z"),
        ("01/06/2027 23:00Z", "01/06/2027 24:00Z", DateOrder.MONTH_FIRST, "2027-01-06T22:00Z"),
    ],
)
def test_days_in_a_row_settle_the_order_of_dates(tmp_path, first, second, order, start):
    series = read(tmp_path, f"t,W|01/06/2027 22:00Z,1|{first},2|{second},3", dates=order)
    assert hours(series, datetime.fromisoformat(start).timestamp()) == [0, 1, 2, 3]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("start", ["2027-03-27T22:00Z", "2027-10-30T21:00Z"])
def test_the_days_when_clocks_change_keep_every_row(tmp_path, start, minutes, newest_first):
    first = datetime.fromisoformat(start)
    moments = [first + timedelta(minutes=minutes * n) for n in range(28 * 60 // minutes)]
    rows = [f"{m.astimezone(ZoneInfo(BRUSSELS)):%d.%m.%Y %H:%M};{n}" for n, m in enumerate(moments)]
    text = "|".join(["Zeit;W", *(rows[::-1] if newest_first else rows)])
    series = read(tmp_path, text, timezone=BRUSSELS)
    assert series.edges[:-1].tolist() == [moment.timestamp() for moment in moments]
    assert series.values.tolist() == list(range(len(moments)))


def test_a_long_day_whose_hours_are_counted_straight_through(tmp_path):
    rows = [f"31/10/2027 {hour % 24}:00;€ {hour},5" for hour in reversed(range(25))]
    options = {"quantity": Quantity.PRICE, "unit": "EUR/MWh", "timezone": BRUSSELS}
    series = read(tmp_path, "|".join(["Date;Euro", *rows]), **options)
    assert hours(series, datetime.fromisoformat("2027-10-30T22:00Z").timestamp()) == [*range(26)]
    assert series.values * 1000 == pytest.approx(np.arange(25) + 0.5)


@pytest.mark.parametrize(
    ("day", "first", "length"), [("10-31", "10-30T22", 25), ("03-28", "03-27T23", 23)]
)
def test_hours_that_are_numbered_from_one_follow_the_clocks(tmp_path, day, first, length):
    rows = [f"2027-{day},{hour},{hour}" for hour in range(1, length + 1)]
    series = read(tmp_path, "|".join(["Date,Hour Ending,W", *rows]), timezone=BRUSSELS)
    start = datetime.fromisoformat(f"2027-{first}:00Z").timestamp()
    assert hours(series, start) == [*range(length + 1)]


def test_energy_is_spread_over_its_own_interval(tmp_path):
    text = "from,to,kWh|2027-06-21T06:00Z,2027-06-21T06:15Z,1|2027-06-21T07:00Z,2027-06-21T09:00Z,1"
    series = read(tmp_path, text, gaps=Gaps.ZERO)
    assert (hours(series), series.values.tolist()) == ([0, 0.25, 1, 3], [4000, 0, 500])
    assert read(tmp_path, text, gaps=Gaps.HOLD).values.tolist() == [4000, 4000, 500]


def test_ends_are_read_in_the_order_of_the_starts(tmp_path):
    text = "from,to,kWh|01.01.2027,01.02.2027,744|01.02.2027,01.03.2027,1344"
    assert read(tmp_path, text, timezone="UTC").values.tolist() == [1000, 2000]


def test_missing_rows_are_pointed_out_or_filled_as_asked(tmp_path, caplog):
    text = "t,W" + "".join(f"|2027-06-21T{hour:02}:00Z,{hour}" for hour in (6, 7, 8, 9, 20, 21))
    assert read(tmp_path, text).at(SIX + 6 * 3600) == 9
    assert "line 5: rows are missing" in caplog.text
    assert read(tmp_path, text, gaps=Gaps.ZERO).values.tolist() == [6, 7, 8, 9, 0, 20, 21]


@pytest.mark.parametrize(
    ("header", "quantity", "first"),
    [
        ("Day-ahead Price [EUR/MWh]", Quantity.PRICE, 0.001),
        ("Preis (ct/kWh)", Quantity.PRICE, 0.01),
        ("price_per_kwh", Quantity.PRICE, 1),
        ("Carbon Intensity gCO₂eq/kWh (LCA)", Quantity.CARBON, 1),
        ("carbon_g_per_kwh", Quantity.CARBON, 1),
        ("CO2 lbs/MWh", Quantity.CARBON, 0.45359237),
        ("Power (K W)", Quantity.POWER, 1000),
        ("Kilowatts", Quantity.POWER, 1000),
        ("10 kW roof (W)", Quantity.POWER, 1),
    ],
)
def test_the_unit_is_taken_from_the_header(tmp_path, header, quantity, first):
    series = read(tmp_path, f"t,{header}{TWO_ROWS}", quantity=quantity)
    assert series.values[0] == pytest.approx(first)


TIMES = st.sampled_from(
    [
        *(
            "2027-10-31 02:00",
            "2027-10-31 00:00",
            "2027-03-28 02:30",
            "31/10/27 24:00",
            "06:00",
            "",
        ),
        *("9999-12-31T23:59Z", "2099-12-31 23:00-23:59", "2027-10-31T01:00+99", "1e309", "nan"),
        *("1825000000", "46559.5", "1.2.2027 1:00 - 0:00", "2027-10-31 03:00 - 04:00", "1 Foo 27"),
    ]
)
VALUES = st.sampled_from(["0", "1,5", "-3", "1e308", "1e-320", "NaN", "inf", "", "n/a", "7"])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    header=st.sampled_from(["time;W", "end;kWh", "from;to;MW", "date;time;W"]),
    rows=st.lists(st.tuples(TIMES, TIMES, VALUES), max_size=4),
    gaps=st.sampled_from([None, *Gaps]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.slow
def test_any_table_gives_a_sound_forecast_or_a_user_error(tmp_path_factory, header, rows, gaps):
    lines = [";".join(row[-1 - header.count(";") :]) for row in rows]
    folder = tmp_path_factory.getbasetemp()
    try:
        series = read(folder, "|".join([header, *lines]), timezone=BRUSSELS, gaps=gaps)
    except UserError as error:
        assert "forecast.csv" in str(error)
    else:
        assert np.all(np.diff(series.edges) > 0)
        assert np.all((series.values >= 0) & (series.values <= 1e12))
