"""Thermal-aware scheduling as tried on the Marconi 100 cluster. It knows nothing of supply."""

from policies.policy import Preset
from policies.published.marconi.thermal import thermal

PRESETS = {"thermal": Preset("Few nodes, and the coolest; empty nodes go off", thermal)}
