"""Fills the page's template from a comparison."""

from datetime import UTC, datetime
from pathlib import Path

from policies.presets import PRESETS
from simulator.compare.comparison import Comparison
from simulator.compare.figures import (
    BOOTS,
    EVICTIONS,
    described,
    figures_for,
    headline,
    side_by_side,
)
from simulator.report import sections
from simulator.report.html import render_page
from simulator.report.racks import heat_view


def write_report(comparison: Comparison, folder: Path) -> Path:
    path = folder / "report.html"
    path.write_text(render(comparison), encoding="utf-8")
    return path


def render(comparison: Comparison) -> str:
    scenario, figures = comparison.scenario, figures_for(comparison)
    start = datetime.fromtimestamp(scenario.start, UTC)
    aims = [comparison.figure(policy, comparison.objective_key) for policy in comparison.results]
    return render_page(
        "simulator.report",
        "report.html",
        comparison=comparison,
        summary=comparison.results[comparison.subject].summary,
        baseline_summary=comparison.results[comparison.baseline].summary,
        compared=comparison.subject != comparison.baseline,
        setting=f"{scenario.name} · from {start.day} {start:%B %Y} · {described(scenario)}",
        headline=headline(comparison),
        presets=PRESETS,
        cards=[sections.card(comparison, figure) for figure in figures],
        power=sections.power_chart(comparison),
        rates=sections.rate_chart(comparison),
        nodes=sections.node_chart(comparison),
        heat=heat_view(comparison),
        jobs=sections.job_chart(comparison),
        job_bands=sections.job_bands(comparison),
        table=side_by_side(comparison, [*figures, EVICTIONS, BOOTS]),
        bars=[max(each, 0.0) for each in (*aims, comparison.bound or 0.0)],
    )
