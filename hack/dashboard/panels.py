"""The three kinds of panel that the dashboard is made of."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import (
    DataSourceRef,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
COLUMNS = 24

P = TypeVar("P", stat.Panel, timeseries.Panel, bargauge.Panel)


class About(NamedTuple):
    title: str
    unit: str  # Grafana's id for it
    description: str
    when_empty: str = "No data"


def figure(
    about: About, query: str, colours: Mapping[float | None, str], across: int
) -> stat.Panel:
    """One number. `colours` gives the colour from each value up, and under None the one below."""
    steps = [Threshold(value, colour) for value, colour in colours.items()]
    return (
        _described(stat.Panel(), about, across, height=4)
        .with_target(_target(query, about.title, 0).instant())
        .reduce_options(_last())
        .graph_mode(common.BigValueGraphMode.NONE)
        .thresholds(ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def over_time(
    about: About,
    queries: Mapping[str, str],
    across: int,
    colours: Mapping[str, str] | None = None,
    stacked: bool = False,
) -> timeseries.Panel:
    """`queries` are by legend, and `colours` by the name that a series ends up with."""
    stacking = common.StackingMode.NORMAL if stacked else common.StackingMode.NONE
    legend = (
        options.VizLegendOptions()
        .show_legend(True)
        .display_mode(common.LegendDisplayMode.LIST)
        .placement(common.LegendPlacement.BOTTOM)
    )
    tooltip = (
        options.VizTooltipOptions()
        .mode(common.TooltipDisplayMode.MULTI)
        .sort(common.SortOrder.DESCENDING)
    )
    panel = (
        _described(timeseries.Panel(), about, across, height=8)
        .legend(legend)
        .tooltip(tooltip)
        .stacking(options.StackingConfig().mode(stacking))
        .fill_opacity(70 if stacked else 0)
        .line_width(0 if stacked else 2)
        .show_points(common.VisibilityMode.NEVER)
        .axis_soft_min(0)
    )
    for index, (label, query) in enumerate(queries.items()):
        panel.with_target(_target(query, label, index).range())
    for name, colour in (colours or {}).items():
        fixed = DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        panel.override_by_name(name, [fixed])
    return panel


def ranking(about: About, query: str, label: str, colour: str, across: int) -> bargauge.Panel:
    """A bar for each value of a label."""
    return (
        _described(bargauge.Panel(), about, across, height=8)
        .with_target(_target(f"sort_desc({query})", "", 0).instant())
        .display_name(f"${{__field.labels.{label}}}")  # or a lone bar would have no name
        .reduce_options(_last())
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .color_scheme(FieldColor().mode(FieldColorModeId.FIXED).fixed_color(colour))
        .min(0)
    )


def _described(panel: P, about: About, across: int, height: int) -> P:
    """`across` such panels fill a line."""
    return (
        panel.title(about.title)
        .description(about.description)
        .unit(about.unit)
        .no_value(about.when_empty)
        .datasource(SOURCE)
        .span(COLUMNS // across)
        .height(height)
    )


def _target(query: str, legend: str, index: int) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(query).legend_format(legend).ref_id(chr(ord("A") + index))


def _last() -> options.ReduceDataOptions:
    return options.ReduceDataOptions().calcs(["lastNotNull"])
