"""Keeping the daily totals in the real API server, whatever befalls a write."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest

from controller.api.accounts import MAX_ROWS, MONTH_LABEL, Day, Tenant, day_key, total
from controller.kube.client import ApiError, connect
from controller.status.books import Books
from tests.support.cluster import OPERATOR_NAMESPACE
from wattshed.report.reading import books_in

TODAY = datetime.now(UTC).date()


@pytest.fixture
async def api(cluster):
    kubeconfig = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    async with connect(kubeconfig) as api:
        yield api


def count(books, kwh, namespace="web", on=TODAY, labels=None):
    books.day("site", on).row(Tenant.of(namespace, labels or {})).energy_kwh += kwh


def config_maps(cluster):
    return cluster.list("ConfigMap", OPERATOR_NAMESPACE, MONTH_LABEL)


def stored(cluster, on=TODAY):
    rows = books_in(config_maps(cluster))["site"].on(on).rows
    return {tenant.namespace: row.energy_kwh for tenant, row in rows.items()}


async def test_a_write_that_landed_unanswered_or_not_at_all_is_counted_once(
    cluster, api, monkeypatch
):
    earlier, books = Books(api, OPERATOR_NAMESPACE), Books(api, OPERATOR_NAMESPACE)
    count(earlier, 1)
    await earlier.save()
    replace = api.replace

    async def unanswered(path, body):
        await replace(path, body)
        raise ApiError(0, "timed out")

    async def unsent(path, body):
        raise ApiError(0, "no route")

    for write, kwh, expected in ((unanswered, 2, 3), (unsent, 4, 3), (replace, 8, 15)):
        monkeypatch.setattr(api, "replace", write)
        count(books, kwh)
        await books.save()
        assert stored(cluster) == {"web": expected}
    await books.save()  # with nothing new, so it lets go of the day
    count(books, 16)
    await books.save()
    assert stored(cluster) == {"web": 31}


async def test_a_leader_that_froze_in_a_write_overwrites_nothing(cluster, api, monkeypatch):
    old, new = Books(api, OPERATOR_NAMESPACE), Books(api.unhindered(), OPERATOR_NAMESPACE)
    count(old, 1)
    await old.save()
    replace = api.replace

    async def thawed(path, body):
        monkeypatch.undo()
        count(new, 4)
        await new.save()
        try:
            return await replace(path, body)
        finally:
            api.may_write = lambda: False

    monkeypatch.setattr(api, "replace", thawed)
    count(old, 2)
    await old.save()
    assert stored(cluster) == {"web": 1 + 4}
    count(new, 8)
    await new.save()
    assert stored(cluster) == {"web": 1 + 4 + 8}


async def test_a_month_of_many_namespaces_fits_and_a_latecomer_gets_its_row(cluster, api):
    books, draw = Books(api, OPERATOR_NAMESPACE), random.Random(1)
    for index in range(MAX_ROWS + 50):
        count(books, 10 + index, f"team-{index}")
    for _ in range(3):  # each step alone is smaller than any row that is kept
        count(books, 50, "latecomer")
        await books.save()
    rows = stored(cluster)
    assert (len(rows), rows["latecomer"]) == (MAX_ROWS + 1, 150)
    assert rows["(other)"] == sum(range(10, 61))

    day = Day()
    for index in range(400):
        labels = {f"id-{key}": draw.randbytes(30).hex() for key in range(40)} | {"team": "a"}
        day.row(Tenant.of(f"ci-{index}", labels)).energy_kwh = 1.0
    kept = Day.unpacked(day.packed()).rows
    assert total(kept.values()).energy_kwh == 400
    assert {tenant.label("team") for tenant in kept} == {"a", None}
    month = dict.fromkeys((day_key(date(2027, 7, 1 + n)) for n in range(31)), day.packed())
    metadata = {"name": "july", "namespace": OPERATOR_NAMESPACE}
    cluster.add(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": month}
    )


async def test_old_months_go_but_what_cannot_be_read_is_kept(cluster, api):
    def months_ago(months):
        return (TODAY.replace(day=15) - timedelta(days=30.4 * months)).replace(day=1)

    def keep(on, data):
        name, labels = f"wattshed-accounts-site-{on:%Y-%m}", {MONTH_LABEL: f"{on:%Y-%m}"}
        metadata = {"name": name, "namespace": OPERATOR_NAMESPACE, "labels": labels}
        metadata["annotations"] = {"wattshed.dev/envelope": "site"}
        cluster.add(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}
        )

    later = {f"{TODAY}.v2.json.gz": "bGF0ZXI="}
    keep(TODAY, {**later, day_key(TODAY): "YnJva2Vu"})
    keep(months_ago(15), later)
    for months in (13, 14):
        keep(months_ago(months), {day_key(months_ago(months)): Day().packed()})

    books = Books(api, OPERATOR_NAMESPACE)
    count(books, 1)
    count(books, 1, on=months_ago(-60))  # by a clock that has jumped
    await books.save()
    kept = {each["metadata"]["labels"][MONTH_LABEL]: each for each in config_maps(cluster)}
    assert sorted(kept) == [f"{months_ago(months):%Y-%m}" for months in (15, 13, 0, -60)]
    untouched = {**later, f"{day_key(TODAY)}.damaged": "YnJva2Vu"}
    assert untouched.items() <= kept[f"{TODAY:%Y-%m}"]["binaryData"].items()
    assert stored(cluster) == {"web": 1}
