"""The whole operator, while the service behind a Webhook driver is down."""

from tests.support import manifests
from tests.support.bmcs import Pdu
from tests.support.commands import Commands
from tests.support.power import quick_profile, reaches
from tests.support.waiting import eventually


def test_explain_names_the_driver_and_the_pod_starts_once_it_is_back(cluster, kubelets, operator):
    wattshed = Commands(cluster.kubeconfig)
    with Pdu(cluster) as pdu:
        cluster.add(quick_profile(driver=pdu.driver), manifests.node("a"), manifests.node("b"))
        cluster.add(
            manifests.envelope(policy="autoscale", nodePower={"idleAfter": "0s", "minOn": 0})
        )
        for name in "ab":
            reaches(cluster, name, "off")
        pdu.down = True
        cluster.add(manifests.pod("web"))
        for name in "ab":
            reaches(cluster, name, "off", "BootFailed")
        eventually(lambda: "fails for a, b" in wattshed.text("explain", "pod/web"), interval=0.5)
        text = " ".join(wattshed.text("explain", "pod/web").split())
        assert "answered 500" in text and "status --check" in text and "spare" not in text
        assert "answered 500" in " ".join(wattshed.json("explain", "node/a")["why"])
        pdu.down = False
        eventually(lambda: cluster.node_of("web"))  # long before the back-off of five minutes
