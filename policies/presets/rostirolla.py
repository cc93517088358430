"""The policies of Rostirolla, 2019, which plan under a power envelope."""

from policies.policy import Preset

PRESETS: dict[str, Preset] = {}
