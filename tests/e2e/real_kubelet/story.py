"""The story's scenes, in order. A scene is a function of the Rack, and its name is its heading.

To add one, write it in in_pod.py or on_worker.py and list it here. Each scene of the worker's part,
from the third on, finds the worker off under the envelope `site`, and leaves it so.
"""

from tests.e2e.real_kubelet import in_pod, on_worker

OPENING = [
    in_pod.the_chart_is_installed_on_a_real_kubelet,
    in_pod.the_operator_runs_without_privileges,
]
PARTS = {
    "pod": [
        in_pod.a_consenting_container_is_throttled_when_the_limit_drops,
        in_pod.a_held_job_outlives_every_replica,
        in_pod.the_webhook_holds_an_unedited_job_and_fails_open,
    ],
    "worker": [
        on_worker.the_worker_boots_and_joins,
        on_worker.the_idle_worker_is_drained_and_shuts_down,
        on_worker.the_worker_boots_ahead_of_the_sun_across_a_failover,
        on_worker.a_rollout_wakes_the_worker_and_lets_it_go,
        on_worker.deleting_the_envelope_wakes_the_worker,
    ],
}
CLOSING = [
    in_pod.prometheus_saw_it_all,
    in_pod.the_chart_is_removed,
]
