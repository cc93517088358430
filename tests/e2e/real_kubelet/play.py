"""Plays parts of the story. launch.py runs this through isolate.sh: `play FOLDER PART...`."""

import sys
from pathlib import Path

from simulator.local.control_plane import ControlPlane
from tests.e2e.real_kubelet.node import API_SERVER
from tests.e2e.real_kubelet.rack import Rack
from tests.e2e.real_kubelet.story import CLOSING, OPENING, PARTS

# With no kube-proxy, the API server has to call a webhook at its pods' own addresses.
TO_WEBHOOK_PODS = "--enable-aggregator-routing=true"


def play(out, parts):
    scenes = [*OPENING, *(scene for part in parts for scene in PARTS[part]), *CLOSING]
    with ControlPlane(address=API_SERVER, apiserver_flags=[TO_WEBHOOK_PODS]) as control_plane:
        rack = Rack(control_plane, out)
        try:
            for scene in scenes:
                rack.narrator.heading(scene.__name__.replace("_", " ").capitalize())
                scene(rack)
            rack.narrator.heading(f"All {len(scenes)} scenes passed")
        except AssertionError:
            rack.narrator.heading("That scene failed. As Wattshed sees it:")
            rack.wattshed("status", check=False)
            for node in rack.cluster.list("Node"):
                rack.wattshed("explain", f"node/{node['metadata']['name']}", check=False)
            raise
        finally:
            rack.save_logs()
            print(f"The logs are in {out}")


if __name__ == "__main__":
    play(Path(sys.argv[1]), sys.argv[2:])
