"""Write the files that are made from code: `python -m hack.generate`."""

from pathlib import Path

import yaml

from controller import metrics
from controller.api.crds import definitions
from hack.api_reference import reference_page
from hack.dashboard.board import dashboard_json

ROOT = Path(__file__).parent.parent
HEADER = "# Made from controller/api/ by `python -m hack.generate`. Do not edit.\n"


def generated() -> dict[Path, str]:
    files = {
        ROOT / "docs/reference/api.md": reference_page(),
        ROOT / "docs/reference/metrics.md": metrics.reference_page(),
        ROOT / "deploy/monitoring/dashboard.json": dashboard_json(),
    }
    for crd in definitions():
        path = ROOT / "deploy/crds" / f"{crd['spec']['names']['plural']}.yaml"
        files[path] = HEADER + yaml.safe_dump(crd, sort_keys=False, width=100)
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
