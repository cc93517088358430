from controller.scheduler.sites.shadow import Shadow
from policies.cycle import Cycle
from policies.presets import build_policy
from tests.policies.sites import job, site


def test_a_job_that_arrives_just_after_the_copy_was_made_is_timed_in_the_next_round():
    shadow, started = Shadow(Cycle(build_policy("adaptive"))), job("new", 4, node="n0")
    shadow.arrivals.append(started.key)
    shadow.look(site([], limit=1))
    shadow.look(site([started], limit=1))
    assert shadow.observation.pods_held == 1
