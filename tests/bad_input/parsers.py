"""Every parser of Wattshed's own, with right inputs to damage and what must hold afterwards.

The property tests and `benchmarks.fuzz` share this table. A parser may refuse input in one short
line. Anything else that it raises, any warning, and any number that is not finite, is a bug.
"""

import base64
import dataclasses
import gzip
import math
import re
import warnings
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import orjson
from pydantic import ValidationError

from controller.api.accounts import Day
from controller.api.base import first_problem, parse_duration
from controller.api.sources import OpenAdr, Panels, Turbine
from controller.api.tariff import TimeOfUse
from controller.cache.quantities import quantity
from controller.cache.related.schedules import next_run
from controller.errors import UserError
from controller.forecasts.files.options import ReadOptions
from controller.forecasts.files.reading import read_forecast
from controller.forecasts.services import openadr
from controller.forecasts.units import Quantity
from controller.kube.times import duration, epoch_seconds
from controller.nodepower.cap_record import parse_cap_record
from controller.tables import read_table
from policies.model.wording import clock
from simulator.importers.alibaba import import_alibaba
from simulator.importers.assumptions import Consent, Window
from simulator.importers.bitbrains import import_bitbrains
from simulator.importers.sacct import import_sacct
from simulator.importers.swf import import_swf
from simulator.scenario import tables
from simulator.scenario.model import Service
from simulator.scenario.reader import read_scenario
from tests.controller.cache import objects
from tests.support import replies
from wattshed.plan.candidates import read_candidates
from wattshed.report import period, reading, summing, wording
from wattshed.report.tables import day_table

MAX_MESSAGE_CHARACTERS = 1000
# Values that have broken parsers, to be put in place of any word or number.
TOKENS = [
    *["", "0", "-1", "-0", "1e-320", "1e308", "1e999", "9" * 30, "9" * 5000, "0.000000001"],
    *["NaN", ".nan", "inf", "-Infinity", "null", "true", "1,5", "1.234,5", "50%", "٣", "²", "0x1f"],
    *["9999", "0001", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "24", "60"],
    *["1ms", "99999999d", "9Ei", "[]", "{}", "[[1]]", "&a", "*a", "<<", "!!set", "!!binary", "? "],
    *['"', "'", "\\0", "\0", "\n", "\r", "\t", ",", ";", ":", "#", "/", "..", "\ufeff", "x" * 3000],
]
START = 1_811_808_000
# A field whose infinity means "no limit".
UNBOUNDED = {"declared_limit", "grid_limit_watts", "max_celsius"}


class Parser(NamedTuple):
    read: Callable[[bytes, Path], object]  # takes the input and a scratch folder
    samples: list[str]
    refusal: type[Exception] | tuple[()] = UserError


def check(parser, content, folder):
    """The refusal's message, or None if the input was accepted."""
    with warnings.catch_warnings(action="error"):
        try:
            value = parser.read(content, folder)
        except parser.refusal as error:
            message = str(error)
            assert "\n" not in message and len(message) < MAX_MESSAGE_CHARACTERS, message
            return message
    assert _is_finite(value), value
    return None


def damaged(random, content):
    """The input with a few of its words, marks, lines or bytes changed."""
    for _ in range(random.choice([1, 1, 2, 3])):
        content = random.choice([_token, _token, _token, _part, _line, _byte])(random, content)
    return content


def _replaced(random, content, pattern, choices):
    parts = re.findall(pattern, content) or [b""]
    parts[random.randrange(len(parts))] = random.choice(choices or [b"", *parts])
    return b"".join(parts)


def _token(random, content):
    return _replaced(random, content, rb"\w+|\W", [token.encode() for token in TOKENS])


def _part(random, content):
    return _replaced(random, content, rb"\w+|\W", None)


def _line(random, content):
    return _replaced(random, content, rb".*\n|.+", None)


def _byte(random, content):
    at = random.randint(0, len(content))
    rest = random.choice([content[at:], content[at + 1 :], b""])
    return content[:at] + bytes([random.randrange(256)]) + rest


def _is_finite(value):
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, np.ndarray):
        return bool(np.isfinite(value).all())
    if dataclasses.is_dataclass(value):
        names = {field.name for field in dataclasses.fields(value)} - UNBOUNDED
        value = [getattr(value, name) for name in names]
    if isinstance(value, Mapping):
        value = list(value.values())
    return not isinstance(value, list | tuple) or all(map(_is_finite, value))


def _text(parse):
    return lambda content, _: parse(content.decode(errors="replace"))


def _file(name, parse):
    def read(content, folder):
        (folder / name).write_bytes(content)
        return parse(folder / name)

    return read


def _annotated(text):
    """A line for each annotation, on both a pod and its Job."""
    pairs = (line.partition("=") for line in text.split("\n"))
    annotations = {f"wattshed.dev/{name}": value for name, _, value in pairs}
    raws = objects.pod(owner="Job/j", annotations=annotations), objects.job(annotations=annotations)
    pod, problems = objects.seen(*raws)
    assert pod.peak_cpu <= 10 * pod.cpu and pod.work_seconds <= 1
    clock(pod.due_at or pod.not_before, objects.CREATED)
    return pod, problems


def _numbers(path):
    table = read_table(path)
    return [table.numbers(name, 0) for name in table.columns[1:]]


def _forecast(name, **options):
    return _file(name, lambda path: read_forecast(path, ReadOptions(**options)))


def _alibaba(changed):
    def read(content, folder):
        (folder / "pods.csv").write_text(ALIBABA_PODS)
        (folder / "nodes.csv").write_text(ALIBABA_NODES)
        (folder / changed).write_bytes(content)
        return import_alibaba(folder / "pods.csv", folder / "nodes.csv", Window(), CONSENT)

    return read


def _events(content, _):
    """Whatever an event holds, it is a fault of that event alone."""
    try:
        event = {**orjson.loads(content), "id": "e"}
    except (ValueError, TypeError):
        return None
    found = openadr.read([event], OpenAdr(level_watts=[3000]), [], START)
    assert all(each.start < each.end and each.limit_watts >= 0 for each in found.windows)
    assert len(found.problem or "") < 200
    return found


def _tariff(content, _):
    try:
        table = TimeOfUse.model_validate_json(content)
    except ValidationError as error:
        raise UserError(repr(first_problem(error))) from None
    return table.series(ZoneInfo("UTC"), START, START + 86_400)


def _json(*documents):
    return [orjson.dumps(document).decode() for document in documents]


CURVE = [{"metresPerSecond": 3, "watts": 0}, {"metresPerSecond": 12, "watts": 5000}]
TURBINE = Turbine(hub_metres=100, curve=CURVE)
PANELS = Panels(peak_watts=5000, tilt=35, azimuth=180)
NIGHTS = {"days": ["Tue"], "months": ["Jun"], "from": "22:00", "until": "6:30", "perKWh": 0.1}
CONSENT = Consent(slack_s=3600, min_cpu_share=0.25)
ANNOTATIONS = [
    "class=batch\ndue=8h\nnot-before=2027-01-15T09:00:00Z\nduration=1h30m\nmin-cpu=250m",
    "phases=[{duration: 20m, cpu: 500m}, {duration: 1h, cpu: 4, memory: 1Gi}]\nlatency=low",
    'progress={"v":1,"seconds":30,"at":1800000000,"pod":"x"}\nungated={"at":1800000000,"node":"n"}',
]
FORECASTS = [
    "time,watts\n2027-06-01T06:00:00Z,300\n2027-06-01T07:00:00Z,2400\n2027-06-01T08:00:00Z,0\n",
    "Solar\n\nDate;Time;Power [kW]\n30.10.2027;23:00;0,5\n31.10.2027;00:00;1,5\n",
    "Period,Generation (MWh)\n13/06/2027 06:00 - 13/06/2027 07:00,1.5\n"
    "13/06/2027 07:00 - 13/06/2027 08:00,2\n",
    "timestamp\twatts\n1811808000\t300\n1811811600\t400\n",
]
WEATHER = replies.open_meteo(
    START, shortwave_radiation=[0, 500], temperature_2m=[10, 12], wind_speed_100m=[20, 30]
)
SCENARIO = """\
name: day
start: 2027-06-01T00:00:00Z
hours: 24
nodes:
  - {name: a, count: 2, cpu: 16, memoryGiB: 64, watts: [94, 307], boot: {seconds: 189, watts: 150}}
grid: {limitWatts: 1500}
battery: {capacityWh: 1000, maxWatts: 500, initialWh: 10}
nodePower: {minOn: 1, idleAfter: 10m, thresholds: {offBelow: 0.3}}
"""
ENVELOPE = """\
kind: PowerEnvelope
metadata: {name: a}
spec:
  renewable:
    forecast: [{time: "2027-06-01T06:00:00Z", watts: 3}, {time: 2027-06-01T07:00:00Z, watts: 24}]
  grid: {limitWatts: 1500}
  nodePower: {minOn: 1, idleAfter: 10m}
"""
JOBS = (
    "name,submit_s,cpu,memory_gib,runtime_s,due_s,min_cpu,interruptible,priority,phases,resources\n"
    "j,0,4,8,3600,7200,1,true,0,0.2:0.25 0.8:1,nvidia.com/gpu=1\n"
)
SUPPLY = "time_s,renewable_watts,forecast_watts,price_per_kwh\n0,0,10,0.2\n900,300,250,-0.1\n"
SACCT = """JobID|Submit|Start|End|Timelimit|ReqMem|AllocTRES
1|2027-06-21T08:00:00|2027-06-21T08:05:00|2027-06-21T09:05:00|1-00:00:00|4Gc|cpu=4,gres/gpu=1
2|2027-06-21T08:10:00|2027-06-21T08:10:00|2027-06-21T08:40:00|UNLIMITED|1G|cpu=20,mem=16G
"""
METER = "Month,Day,Hour,kWh\n6,21,9,900\n6,21,10,902.5\n6,21,11,0\n6,21,12,1\n"
SWF = "; UnixStartTime: 843480031\n; MaxProcs: 100\n1 0 5 600 4 -1 -1 4 900 -1 1 7 1 -1 1 1 -1 -1\n"
ALIBABA_PODS = (
    "name,cpu_milli,memory_mib,num_gpu,qos,creation_time,scheduled_time,deletion_time\n"
    "p,4000,8192,1,LS,0,5,600\n"
)
ALIBABA_NODES = "sn,cpu_milli,memory_mib,gpu,model\nn,32000,262144,2,T4\n"
BITBRAINS = (
    "Timestamp [ms];\tCPU cores;\tCPU usage [%];\tMemory capacity provisioned [KB]\n"
    "1376314846;\t4;\t10.5;\t8388608\n1376315146;\t4;\t20;\t8388608\n"
)

ACCOUNTS = """{"time_zone": "Europe/Berlin", "demand_charge_per_kw": 10, "seconds": 600,
"first": 1811808000, "last": 1811809000, "peak": [2000, 1811808000],
"curtailments": [["dr", false, 1.5]], "saving": {"saved.sizing.cost": -1},
"rows": [[["web", [["team", "red"]]], {"energy_kwh": 3, "grid_kwh": 1, "cost": 0.2, "late": 1}]]}"""


def _accounts(content, _):
    packed = base64.b64encode(gzip.compress(content)).decode()
    try:
        Day.unpacked(packed)
    except ValueError as error:
        raise UserError(str(error)) from None
    book = reading.Book("site", packed={date(2027, 6, 1): packed})
    report = summing.summed([book], period.Period(), "label:team", True, START)
    return wording.cards(report), day_table(report), [*wording.notes(report)]


PARSERS = {
    "accounts": Parser(_accounts, [ACCOUNTS]),
    "annotations": Parser(_text(_annotated), ANNOTATIONS, refusal=()),
    "quantity": Parser(_text(quantity), ["500m", "1.5Gi", "129e6"], ValueError),
    "duration": Parser(_text(duration), ["1h30m", "1.5d"], ValueError),
    "resource-duration": Parser(_text(parse_duration), ["1h30m", "1.5d"], ValueError),
    "time": Parser(_text(epoch_seconds), ["2027-06-01T18:00:00.5+02:00"], ValueError),
    "cap-record": Parser(
        _text(parse_cap_record),
        ['{"version":1,"earlier":{"watts":300},"ownWatts":300,"watts":180,"since":1e9}'],
        refusal=(),
    ),
    "schedule": Parser(
        _text(lambda text: next_run(text, None, objects.CREATED)),
        ["*/5 1-3,22 */2 jan-jun mon", "CRON_TZ=Europe/Oslo @weekly", "@every 1h30m"],
        refusal=(),
    ),
    "table": Parser(_file("t.csv", _numbers), [SUPPLY, 'Title\nname;a;b\n"x";1.234,5;7\n']),
    "forecast-table": Parser(_forecast("f.csv", timezone="Europe/Brussels"), FORECASTS),
    "power-reply": Parser(
        _forecast("f.json"), _json(replies.forecast_solar(START), replies.solcast(START))
    ),
    "weather-reply": Parser(
        _forecast("f.json", panels=PANELS, turbine=TURBINE),
        _json(WEATHER),
    ),
    "carbon-reply": Parser(
        _forecast("f.json", quantity=Quantity.CARBON),
        _json(replies.carbon_uk(START), replies.electricity_maps(START)),
    ),
    "price-reply": Parser(
        _forecast("f", quantity=Quantity.PRICE),
        [
            *_json(replies.energy_charts(START), replies.octopus(START)),
            replies.entsoe(replies.auction(START, {1: 85.67, 3: -2}, sequence=1)),
        ],
    ),
    "openadr-event": Parser(
        _events,
        _json(
            replies.event("e", START, 3, 2.5, duration="P2D"),
            replies.event("e", START, 0, 1, kind="SIMPLE"),
        ),
        refusal=(),
    ),
    "time-of-use": Parser(
        _tariff, _json({"timeZone": "Europe/Berlin", "perKWh": 0.2, "periods": [NIGHTS]})
    ),
    "scenario": Parser(_file("scenario.yaml", read_scenario), [SCENARIO]),
    "envelope": Parser(_file("e.yaml", lambda path: read_candidates([path])), [ENVELOPE]),
    "jobs": Parser(_file("jobs.csv", tables.read_jobs), [JOBS]),
    "services": Parser(
        _file("services.csv", tables.read_services),
        ["name,cpu,memory_gib,min_cpu,latency\nweb,2,4,0.5,high\n"],
    ),
    "usage": Parser(
        _file("usage.csv", lambda path: tables.read_usage(path, [Service("web", 2, 4)])),
        ["time_s,web\n0,0.5\n300,1\n"],
    ),
    "supply": Parser(_file("supply.csv", tables.read_supply), [SUPPLY]),
    "swf": Parser(_file("t.swf", lambda path: import_swf(path, Window(), CONSENT, 16)), [SWF]),
    "sacct": Parser(_file("s", lambda path: import_sacct(path, Window(), CONSENT, 16)), [SACCT]),
    "meter": Parser(_forecast("f.csv", cumulative=True, timezone="Europe/Berlin"), [METER]),
    "alibaba-pods": Parser(_alibaba("pods.csv"), [ALIBABA_PODS]),
    "alibaba-nodes": Parser(_alibaba("nodes.csv"), [ALIBABA_NODES]),
    "bitbrains": Parser(
        _file("1.csv", lambda path: import_bitbrains([path], None, Window(), CONSENT)), [BITBRAINS]
    ),
}
