import asyncio
from types import SimpleNamespace

from controller.cache.custom_resources import CustomResources
from tests.support.waiting import eventually_async


async def test_the_view_is_stale_while_a_bug_keeps_the_envelopes_from_being_taken():
    envelopes, edited = [{"name": "a"}], asyncio.Event()

    async def items(path):
        return envelopes

    def take(listed):
        return [each["name"] for each in listed]

    custom = CustomResources(SimpleNamespace(items=items), edited, take, lambda profiles: None)
    running = asyncio.create_task(custom.run())
    await custom.synced.wait()
    envelopes.append({})
    edited.set()
    await eventually_async(lambda: custom.stale)
    envelopes.pop()
    await eventually_async(lambda: not custom.stale)
    running.cancel()
