"""Files laid out as real services export them, with invented numbers."""

import json
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pytest
from typer.testing import CliRunner

from controller.errors import UserError
from wattshed.cli import app

EXPORTS = Path(__file__).with_name("exports")


def show(words, text=None):
    """The times and values that `forecast show` prints."""
    arguments = ["forecast", "show", *shlex.split(words), "-o", "csv"]
    printed = CliRunner().invoke(app, arguments, input=text, catch_exceptions=False).stdout
    rows = [line.split(",") for line in printed.splitlines()[1:]]
    return [time[:16] for time, _ in rows], [float(value) for _, value in rows]


def hourly(values, name="kWh"):
    start = datetime.fromisoformat("2027-06-21T06:00Z")
    rows = (f"{start + timedelta(hours=hour)},{value}" for hour, value in enumerate(values))
    return "\n".join([f"time,{name}", *rows])


@pytest.fixture(autouse=True)
def among_the_exports(monkeypatch):
    monkeypatch.chdir(EXPORTS)


METER = "meter-counter.csv --timezone Europe/Amsterdam"
AREAS = "prices-by-area.csv --series price --unit EUR/MWh"
SUNNY = "sunny-portal.csv --column PV --timezone Europe/Berlin --period-end --decimal ."
TYPICAL = "pvgis-typical-year.csv --column G(h) --scale 4 --year 2030"
PVWATTS = "pvwatts-hourly.csv --column 'AC System' --timezone Etc/GMT+7 --year 2027"
WIND = "open-meteo-older-names.json --turbine 18,3:0,11:5000,25:5000"


@pytest.mark.parametrize(
    ("words", "first", "last", "points", "peak"),
    [
        (f"{METER} --cumulative", "2027-06-21T06:00", "2027-06-21T11:00", 6, 2500),
        (f"{AREAS} --where pricearea=dk2", "2027-06-21T10:00", "2027-06-21T13:00", 4, 0.1205),
        (SUNNY, "2027-06-21T09:00", "2027-06-21T10:15", 6, 2210),
        (TYPICAL, "2030-06-30T10:00", "2030-07-01T13:00", 28, 3600),
        (PVWATTS, "2027-06-21T16:00", "2027-06-21T21:00", 6, 2810),
        (WIND, "2027-06-21T00:00", "2027-06-21T03:00", 4, 2883.2),
        ("no-header.csv --unit W", "2027-06-21T06:00", "2027-06-21T10:00", 5, 2675.25),
        ("pvgis-hourly.json", "2020-06-21T04:10", "2020-06-21T08:10", 5, 3105.5),
    ],
)
def test_an_export_reads_right_from_a_file_and_from_a_pipe(words, first, last, points, peak):
    times, values = show(words)
    assert (times[0], times[-1], len(times)) == (first, last, points)
    assert max(values) == pytest.approx(peak, rel=1e-4)
    name, flags = words.split(maxsplit=1) if " " in words else (words, "")
    assert show(f"- {flags}", Path(name).read_bytes()) == (times, values)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (METER, "running totals; give --cumulative"),
        (AREAS, "'PriceArea' has 'DK1', 'DK2'.*--where 'PriceArea=DK1'"),
        (f"{AREAS} --where PriceArea=SE3", "has no 'SE3', only 'DK1', 'DK2'"),
        (f"{AREAS} --where DK2", "--where takes COLUMN=VALUE"),
        ("no-header.csv", "give --unit .*W/m2"),
        ("no-header.csv --unit W --cumulative", "is not energy"),
        ("open-meteo-older-names.json --panels 5000,300,180", "--panels.tilt"),
    ],
)
def test_a_refusal_names_the_flag_that_helps(words, message):
    with pytest.raises(UserError, match=message):
        show(words)


@pytest.mark.parametrize(
    ("readings", "kilowatts"),
    [
        ([15200, 15201], [1, 1]),  # one period prints as its two halves
        ([0, 1, 3, 6, 8, 9, 9], [1, 2, 3, 2, 1, 0]),
        ([900, 902, 904, 1, 3, 5, 7], [2, 2, 1, 2, 2, 2]),  # a reset
        ([0, 1, 3, 6, 8, 9, 9, 0, 0, 2, 3], [1, 2, 3, 2, 1, 0, 0, 0, 2, 1]),  # a day's yield
        ([900, 902, 0, 0, 908, 909, 910, 911], [2, 2, 1, 1, 1]),  # a sensor that dropped out
        ([900, 902, "", 908, 909, 910], [2, 3, 1, 1]),
        ([900, 901, 902, 903, 300, 301], [1, 1, 1, 0, 1]),  # a used meter in its place
        ([0, 15200, 15201, 15203, 15204], [0, 1, 2, 1]),  # a sensor that starts late
        ([15200, 15201, 9, 15203, 15205, 15206], [1, 0, 0, 2, 1]),  # a glitch
        ([0, 1, 2, 2, 2, 0, 1, 3, 3], [1, 1, 0, 0, 0, 1, 2, 0]),  # a winter day's yield
        ([900, 0, 0, 903, 0, 0, 906], [1, 1]),  # an inverter that sleeps
        ([0, 2, 4, 6, 8, 9, 0, 2, 4, 6, 5, 7, 9], [2, 2, 2, 2, 1, 0, 2, 2, 2, 0, 2, 2]),
    ],
)
def test_a_meter_is_read_only_as_a_meter(readings, kilowatts):
    with pytest.raises(UserError, match="--cumulative"):
        show("-", hourly(readings))
    assert show("- --cumulative", hourly(readings))[1] == [1000 * each for each in kilowatts]


@pytest.mark.parametrize(
    "energy", [[0, 1, 2, 3], [0, 1, 2, 3, 4, 5, 6, 5, 3, 1, 0], [7] * 9, [100, 101, 100, 101, 100]]
)
def test_energy_by_period_is_not_taken_for_a_meter(energy):
    assert show("-", hourly(energy))[1] == [1000 * each for each in energy]


def test_a_long_rise_can_be_declared_energy_by_period():
    assert show("- --no-cumulative", hourly(range(8)))[1] == [1000 * each for each in range(8)]


@pytest.mark.parametrize("name", ["watt_hours_period", "PV [Wh per hour]", "Wh/15min"])
def test_a_long_rise_is_energy_by_period_if_its_name_says_so_and_it_does_not_creep(name):
    assert show("-", hourly(range(8), name))[1] == list(range(8))
    with pytest.raises(UserError, match="--cumulative"):
        show("-", hourly(range(15200, 15208), name))


@pytest.mark.parametrize("name", ["Total yield [kWh]", "meter_kwh", "Interval reading (kWh)"])
def test_a_meter_by_name_is_one_by_night_too_unless_it_falls_like_energy(name):
    for readings in ([15200] * 4, [10, 12, 15]):
        with pytest.raises(UserError, match="--cumulative"):
            show("-", hourly(readings, name))
    assert show("-", hourly([1, 3, 4, 3], name))[1] == [1000, 3000, 4000, 3000]


@pytest.mark.parametrize(
    ("header", "clock", "rows", "flags"),
    [
        ("Hour", lambda n: n + 1, 24, "--period-end"),
        ("Time", lambda n: f"{n + 1:02}:00", 24, ""),
        ("Hour Ending", lambda n: f"{n + 1:02}:00", 5, ""),
        ("End,Start", lambda n: f"{n + 1:02}:00,{n:02}:00", 5, ""),
        ("Hour,Minute", lambda n: f"{n // 4 + 1},{n % 4 * 15 + 15}", 96, ""),
    ],
)
def test_a_day_that_is_told_by_its_periods_ends_starts_at_midnight(header, clock, rows, flags):
    lines = [f"Date,{header},W", *(f"2027-06-21,{clock(n)},{n}" for n in range(rows))]
    times, values = show(f"- --timezone UTC {flags}", "\n".join(lines))
    assert (times[0], values) == ("2027-06-21T00:00", list(range(rows)))


def test_the_zone_of_the_local_column_does_not_move_the_one_in_utc():
    text = (
        "HourUTC,HourDK,W\n2027-06-21T06:00,2027-06-21T08:00,1\n2027-06-21T07:00,2027-06-21T09:00,2"
    )
    assert show("- --timezone Europe/Copenhagen", text) == show("-", text)


def test_rows_of_a_series_called_total_are_no_footer():
    rows = (f"{1813557600 + 3600 * n},{area},{n}" for n in range(3) for area in ("East", "Total"))
    assert show("- --where area=Total", "\n".join(["time,area,W", *rows]))[1] == [0, 1, 2]


# Each says: 1,500 W from 06:00 UTC and 250 W from 07:00.
@pytest.mark.parametrize(
    "text",
    [
        "Year,Month,Day,Hour,Minute,W|2027,6,21,6,0,1500|2027,6,21,7,0,250",
        "Date,Hour,W|2027-06-21,6,1500|2027-06-21,7,250",
        "Date,Hour Ending,W|06/21/2027,7,1500|06/21/2027,8,250",
        "Date,Hour,W|2027-06-21,7,1500|2027-06-21,8,250|2027-06-21,24,",
        "Date;PV;Air|dd.MM.yyyy HH:mm;kW;°C|21.06.2027 06:00;1,5;9|21.06.2027 07:00;0,25;9",
        'time,W|"Mon, 21 Jun 2027 06:00:00 GMT",1500|"Mon, 21 Jun 2027 07:00:00 GMT",250',
        "date,time,W|20270621,06:00,1500|20270621,07:00,250",
        "Lat,50.1|Lon,4.3|Tilt,30|Azimuth,180|t,W|2027-06-21 06:00,1500|2027-06-21 07:00,250",
        "time,Day [Wh]|2027-06-21 06:00,1500|2027-06-21 07:00,250",
        "Our roof|1813557600;1,5 kW|1813561200;0,25 kW",
        json.dumps([{"t": "2027-06-21T06:00", "kW": 1.5}, {"t": "2027-06-21T07:00", "kW": 0.25}]),
    ],
)
def test_kindred_layouts_read_the_same(text):
    found = show("- --timezone UTC", text.replace("|", "\n"))
    assert found == (["2027-06-21T06:00", "2027-06-21T07:00"], [1500, 250])


def test_a_file_that_runs_over_new_year_keeps_its_years():
    times, _ = show("-", "t,W\n2026-12-31T23:00Z,1\n2027-01-01T00:00Z,2")
    assert times == ["2026-12-31T23:00", "2027-01-01T00:00"]


def test_an_energy_plus_year_gives_its_sunshine(tmp_path):
    def row(year, month, day, hour, sunshine):
        return ",".join(map(str, [year, month, day, hour, 0, "?", *[0] * 7, sunshine, *[0] * 21]))

    head = ["LOCATION,Town,-,XYZ,TMY,0,50.0,10.0,1.0,200", *["COMMENTS"] * 7]
    rows = [row(1985, 6, 30, 24, 100), row(2009, 7, 1, 1, 300)]
    (tmp_path / "town.epw").write_text("\n".join([*head, *rows]))
    found = show(f"{tmp_path}/town.epw --scale 2 --year 2027")
    assert found == (["2027-06-30T22:00", "2027-06-30T23:00"], [200, 600])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t" + ",W" * 20_000 + "\n" + "1," * 20_000, "limit of 1,000 columns"),
        ("t," + "[" * 120_000 + "\n2027-06-21T06:00Z,1", "limit of 2,000 characters in a cell"),
        ("t,W\n" + "9" * 120_000 + ",1", "line 2: .*limit of 2,000 characters in a cell"),
    ],
    ids=["columns", "header", "cell"],
)
def test_a_table_past_a_limit_is_refused_by_its_name(text, message):
    with pytest.raises(UserError, match=message):
        show("-", text)


def test_a_stray_cell_in_the_far_corner_of_a_workbook_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "f.xlsx")
    with pytest.raises(UserError, match=r"line 1048576: .*limit of 250,000 lines"):
        show(f"{tmp_path}/f.xlsx")


def test_a_workbook_may_have_a_note_beside_it_and_formatting_far_from_it(tmp_path):
    book = openpyxl.Workbook()
    for row in (["t", "W"], ["2027-06-21T06:00Z", 1, "a note"], ["2027-06-21T07:00Z", 2]):
        book.active.append(row)
    book.active["XFD3"].number_format = book.active["A1048576"].number_format = "0.0"
    book.save(tmp_path / "f.xlsx")
    assert show(f"{tmp_path}/f.xlsx")[1] == [1, 2]
