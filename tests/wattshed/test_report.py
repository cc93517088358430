"""`wattshed report` on stored days whose sums are known. tests/e2e has it with an operator."""

import csv
import random
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from controller.api.accounts import Curtailed, Day, Peak, Tenant, Usage
from controller.errors import UserError
from wattshed.report import tables, wording
from wattshed.report.page import render
from wattshed.report.period import DAY, midnight, read_period
from wattshed.report.printing import csv_of, print_report
from wattshed.report.reading import Book, books_in
from wattshed.report.summing import summed

NOW = datetime.fromisoformat("2027-11-01T12:00+01:00").timestamp()
# A day as version 1 stores it, which every later release must read.
VERSION_1 = (
    "H4sIAAAAAAAAA4WQwW6DMAyG38WnTUJbSBlFHCvtBSb1hCKUJR6NCgkyINRWffclpNPQOOwU+/+j/7N9g9F0WF+dRSjh"
    "fSLX4+sBqTUWElATEVp1CdbxwwsaO2l1rU6SGqx7pPo8Q5myF5bAgMpZPUBZ5BlblC9Dw+jtgmf5PnuIrfzR9jkrotaj"
    "PENZcba06/8iAXKzD62qCmb8hMS/I8rOD0OoQQiR3AAtUnPxs5yg3C2JHcph8h+ixt+C1pB59OnSKxcm2YVysiRHXLl3"
    "EUCu1f8D4/a/4avsdJO9mM7W4eqeHc4x+iKNvCejW3z2yA2E/4FEaKTw7QYsbCDu324XkjLeAQAA"
)


def used(kwh, priced=True, **more):
    """Half from the grid, at 0.2 for a kWh and with no carbon figure."""
    price = {"cost": kwh / 10} if priced else {"unpriced_kwh": kwh / 2}
    return Usage(energy_kwh=kwh, grid_kwh=kwh / 2, unrated_kwh=kwh / 2, **price, **more)


def day(on, rows, zone="Europe/Berlin", missing=0, peak=None, **more):
    start, end = (midnight(each, ZoneInfo(zone)) for each in (on, on + DAY))
    found = Day(time_zone=zone, peak=peak and Peak(peak, start), **more)
    found.cover(start, min(end, NOW))
    found.seconds -= missing
    found.rows = {Tenant.of(name, labels): usage for name, labels, usage in rows}
    return on, found.packed()


def october():
    """The 29th is missing, and the 31st has 25 hours. `web` changes teams, and `old` is deleted."""
    red, blue, terms = {"team": "red"}, {"team": "blue"}, {"demand_charge_per_kw": 10}
    terms |= {"currency": "EUR"}
    first = [("web", red, used(30, measured_kwh=25)), ("old", red, used(10, on_time=3, late=1))]
    saving = {"saved.power_off.cost": 5, "saved.shifting.cost": -1, "saved.sizing.grid_kwh": 2}
    days = [
        day(date(2027, 10, 28), [*first, ("(idle)", {}, used(20))], peak=2000, **terms),
        day(
            date(2027, 10, 30),
            [("web", blue, used(20, priced=False))],
            missing=7200,
            uncounted_nodes=3,
            peak=3000,
            curtailments=[Curtailed("a", True, 0), Curtailed("b", False, 1.5)],
            **terms,
        ),
        day(date(2027, 10, 31), [("misc", {}, used(20))], peak=1000, saving=saving, **terms),
        day(date(2027, 11, 1), [("web", blue, used(8))], peak=500, **terms),
    ]
    return Book("site", packed=dict(days))


def report(*books, month="2027-10", days=(None, None), by="namespace", share=False, now=NOW):
    return summed(list(books or [october()]), read_period(month, *days), by, share, now)


def column(found, key):
    return pytest.approx({row.group: getattr(row, key) for row in found.rows})


def test_rows_days_and_envelopes_add_up_to_the_bill():
    found = report()
    assert (found.total.energy_kwh, found.total.cost, found.demand_charge) == (100, 8 + 30, 30)
    expected = {"web": 3, "misc": 2, "old": 1, "(idle)": 2, "(demand charge)": 30}
    assert column(found, "cost") == expected
    assert sum(each.energy_kwh for each in found.days) == found.envelopes[0].energy_kwh == 100
    assert (found.total.measured_kwh, found.total.modelled_kwh) == (25, 75)
    assert (found.saved.total.cost, found.saved.total.grid_kwh) == (4, 2)
    assert found.would_have_saved is None


@pytest.mark.parametrize("most_kwh", [0.01, 0.3, 40])
def test_the_tables_add_up_as_they_are_printed(most_kwh):
    draw, on = random.Random(1), date(2027, 10, 1)
    rows = [(f"team-{index}", {}, used(draw.uniform(0, most_kwh))) for index in range(40)]
    saving = {"saved.power_off.cost": 1.004, "saved.sizing.cost": 1.004}
    saving |= {"saved.shifting.cost": -0.996}
    found = report(Book("site", packed=dict([day(on, rows, saving=saving)])))
    groups, [(_, _, saved)] = tables.group_table(found), tables.savings(found)
    for table, index in ((groups, 1), (groups, 2), (groups, 4), (saved, 3)):
        *parts, whole = (Decimal(row[index]) for row in table[1:])
        assert sum(parts) == whole > 0
    for cells, row in zip(groups[1:], found.rows, strict=False):
        assert abs(float(cells[1]) - row.energy_kwh) < 0.1


def test_a_label_that_no_namespace_had_is_named():
    assert "No namespace had the label app" in " ".join(wording.notes(report(by="label:app")))
    assert "No namespace had" not in " ".join(wording.notes(report(by="label:team")))


def test_a_label_counts_as_it_was_at_the_time_and_idle_is_shared_within_its_day():
    expected = {"red": 40, "blue": 20, "(no label)": 20, "(idle)": 20, "(demand charge)": 0}
    assert column(report(by="label:team"), "energy_kwh") == expected
    expected = {"web": 30 + 15 + 20, "misc": 20, "old": 10 + 5, "(demand charge)": 0}
    assert column(report(share=True), "energy_kwh") == expected


def test_periods_share_a_months_demand_charge_and_each_month_has_its_own():
    def charge(*days):
        return report(month=None, days=days).demand_charge

    assert [charge(None, "2027-10-29"), charge("2027-10-30", "2027-10-31")] == [20, 10]
    assert (charge("2027-10-01", None), charge(None, None)) == (35, 5)


def test_what_was_not_counted_or_priced_is_not_zero(capsys):
    found = report()
    days = {each.day.day: each for each in found.days}
    assert {on: each.gap_seconds for on, each in days.items() if each.gap_seconds} == {
        29: 86_400,
        30: 7200,
    }
    assert [days[on].cost for on in (27, 28, 29, 30)] == [None, 6, None, None]
    assert (found.total.carbon_kg, found.saved.total.carbon_kg) == (None, None)
    assert {row["carbon_kg"] for row in csv.DictReader(csv_of(found).splitlines())} == {""}
    print_report(found)
    text = " ".join(capsys.readouterr().out.split())
    for phrase in (
        "October 2027 · days in Europe/Berlin",
        "Bill 38.00* EUR",
        "Carbon unknown",
        "Due dates met 3 of 4",
        "Curtailments kept 1 of 2",
        "Leaves out 10.0 kWh",
        "Up to 3 of site's nodes had neither",
        "29 Oct (24.0 h), 30 Oct (2.0 h)",
        "b was missed on 30 Oct, by 1.5 kWh",
        "25% measured and 75% modelled",
        "The accounts of site begin on 28 Oct 00:00",
        "started on arrival, with all nodes on",
    ):
        assert phrase in text


def test_time_since_the_last_write_is_a_gap_once_it_is_overdue_and_the_envelope_exists():
    book = october()
    gaps = [report(book, month=None, now=NOW + later).gap_seconds for later in (200, 3600)]
    assert gaps == [0, 3600]
    book.packed |= [day(date(2027, 11, 2), [])]  # by a clock that ran ahead
    book.on(date(2027, 11, 2)).last = NOW + 86_400
    assert report(book, month=None).gap_seconds == 0
    book = october()
    book.exists = False
    assert report(book, month=None, now=NOW + 3600).gap_seconds == 0


def test_each_envelope_keeps_its_zone_and_currencies_are_not_added():
    rows = [("web", {}, used(50))]
    tokyo = Book("tokyo", False, dict([day(date(2027, 10, 5), rows, "Asia/Tokyo", currency="JPY")]))
    found = report(october(), tokyo)
    assert (found.total.energy_kwh, found.total.cost, found.saved.total.cost) == (150, None, None)
    assert {row.cost for row in (*found.rows, *found.days)} == {None}
    bills = [(row.cost, row.currency, row.time_zone) for row in found.envelopes]
    assert bills == [(38, "EUR", "Europe/Berlin"), (5, "JPY", "Asia/Tokyo")]
    assert "different currencies" in render(found)


def test_names_stay_text():
    names = ["=1+1", "@x", "-2", "<script>alert(1)</script>", 'a,"b']
    rows = [(name, {}, Usage(energy_kwh=1, grid_kwh=1, cost=-2)) for name in names]
    found = report(Book("<u>", packed=dict([day(date(2027, 10, 1), rows, currency="<u>")])))
    read = {row["group"]: row["cost"] for row in csv.DictReader(csv_of(found).splitlines())}
    assert read == dict.fromkeys(["'=1+1", "'@x", "'-2", *names[3:]], "-2")
    page = render(found)
    assert "&lt;script&gt;alert" in page and "<script>alert" not in page and "<u>" not in page


def test_version_1_is_read_and_what_cannot_be_is_named():
    data = {"2027-10-28.v1.json.gz": VERSION_1, "2027-10-29.v1.json.gz": "YnJva2Vu"}
    data |= {"2027-10-30.v2.json.gz": "", "2027-09-30.v2.json.gz": ""}
    metadata = {"name": "any", "annotations": {"wattshed.dev/envelope": "site"}}
    found = report(
        *books_in([{"metadata": metadata, "binaryData": data}]).values(), by="label:team"
    )
    assert column(found, "cost") == {"red": 4, "(idle)": 2, "(demand charge)": 20}
    assert found.envelopes[0].unread == ["2027-10-30.v2.json.gz", "2027-10-29 (it is not gzip)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"month": "June"}, "--month: 'June' is not a month"),
        ({"month": "2027-01"}, "the accounts run from 2027-10-28 to 2027-11-01"),
        ({"month": "2028-01"}, "the accounts run from"),
        ({"days": ("2027-10-01", None)}, "not both"),
        ({"month": None, "days": ("2027-02-30", None)}, "--from: '2027-02-30' is not a day"),
        ({"month": None, "days": ("2027-10-02", "2027-10-01")}, "is before --from"),
        ({"month": None, "days": ("2001-01-01", None)}, "700 days at most"),
        ({"by": "team"}, "neither namespace nor label:KEY"),
        ({"by": "label:"}, "neither namespace nor label:KEY"),
    ],
)
def test_a_wrong_flag_is_named(options, message):
    with pytest.raises(UserError, match=message):
        report(**options)
