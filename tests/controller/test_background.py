import asyncio
from functools import partial

import pytest

from controller import background, metrics
from controller.errors import UserError


def errors(step):
    return metrics.REGISTRY.get_sample_value("wattshed_internal_errors_total", {"step": step})


async def test_a_loop_outlives_its_bugs_which_are_all_counted_and_logged_once(caplog):
    turns = []

    async def work():
        turns.append(None)
        if len(turns) > 3:
            raise asyncio.CancelledError
        raise ZeroDivisionError("a bug")

    with pytest.raises(asyncio.CancelledError):
        await background.repeat("buggy", work, 0, "site")
    assert errors("buggy") == 3
    assert caplog.messages == ["step buggy (site) failed: a bug"]
    assert "Traceback" in caplog.text


def test_a_failure_of_the_outside_world_is_logged_as_no_bug(caplog):
    with background.contained("unlucky"):
        raise UserError("the API server is away")
    assert errors("unlucky") is None
    assert "the API server is away" in caplog.text and "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("cost", "patience", "period"), [(0.01, 20, 0.05), (1, 1, 5), (1, 5, 21), (100, 20, 400)]
)
def test_only_dear_work_is_put_off_for_its_patience_and_never_past_five_minutes(
    cost, patience, period
):
    assert background.Pace(patience, cost).busy_period_seconds == pytest.approx(period)


async def test_work_takes_turns_but_one_that_hangs_holds_up_the_next_only_briefly():
    turns, begun, let_go = background.Turns(seconds=60), [], asyncio.Event()

    async def work(name):
        begun.append(name)
        await let_go.wait()

    waiting = [asyncio.create_task(turns.take(partial(work, name))) for name in "ab"]
    for _ in range(20):
        await asyncio.sleep(0)
    assert begun == ["a"]
    let_go.set()
    await asyncio.gather(*waiting)

    turns.seconds, let_go = 0.01, asyncio.Event()
    hanging = asyncio.create_task(turns.take(partial(work, "c")))
    await asyncio.sleep(0)
    assert await turns.take(partial(asyncio.sleep, 0, "next")) == "next"
    assert not hanging.done()
    hanging.cancel()
