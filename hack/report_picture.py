"""Retakes docs/images/report.png: the top of the bundled scenario's report. Needs Chromium."""

import subprocess
import sys
import tempfile
from pathlib import Path

from hack.screenshot import IMAGES, screenshot

WIDTH, HEIGHT = 1080, 1020

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "wattshed", "compare", "--out", folder], check=True)
        screenshot(Path(folder, "report.html"), IMAGES / "report.png", WIDTH, HEIGHT)
