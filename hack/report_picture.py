"""Retakes docs/images/report.png: the top of the bundled scenario's report. Needs Chromium."""

import subprocess
import sys
import tempfile
from pathlib import Path

PICTURE = Path(__file__).parent.parent / "docs/images/report.png"
WIDTH, HEIGHT = 1080, 1020

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "wattshed", "compare", "--out", folder], check=True)
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += [f"--user-data-dir={folder}/profile", f"--window-size={WIDTH},{HEIGHT}"]
        page = Path(folder, "report.html").as_uri()
        subprocess.run(["chromium", *flags, f"--screenshot={PICTURE}", page], check=True)
