"""A picture of a page, by headless Chromium with no network."""

import os
import subprocess
import tempfile
from pathlib import Path

IMAGES = Path(__file__).parent.parent / "docs/images"


def screenshot(page: Path, picture: Path, width: int, height: int) -> None:
    with tempfile.TemporaryDirectory() as profile:
        flags = ["--headless", "--disable-gpu", "--hide-scrollbars", f"--user-data-dir={profile}"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += [f"--window-size={width},{height}", f"--screenshot={picture}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # it does not start as root otherwise
        subprocess.run(["chromium", *flags, page.as_uri()], check=True)
