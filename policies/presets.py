"""Every policy by name. A published algorithm is a row in one of these tables."""

from policies.adaptive import adaptive
from policies.policy import Policy, Preset
from policies.published import baselines as usual
from policies.published import berral, marconi, osnes
from policies.published.rostirolla import presets as rostirolla

DEFAULT_POLICY = "adaptive"
# These stand for what people run today, so a simulation puts no churn budget or minimum on them.
BASELINES = ("spread", "autoscale")

PRESETS: dict[str, Preset] = {
    DEFAULT_POLICY: Preset("Sizes, packs and shifts work to use the least grid energy", adaptive),
    **usual.PRESETS,
    **berral.PRESETS,
    **rostirolla.PRESETS,
    **osnes.PRESETS,
    **marconi.PRESETS,
}


def build_policy(name: str) -> Policy:
    """A fresh Policy. Raises KeyError for a name that is not in `PRESETS`."""
    return PRESETS[name].build()
