"""Retakes docs/images/demo.png from a demo that is running in tmux. Needs Chromium.

tmux capture-pane -ep -t PANE | python -m hack.demo_picture
"""

import io
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from hack.screenshot import IMAGES, screenshot

CELL_WIDTH, CELL_HEIGHT, MARGIN = 12.05, 23, 20  # pixels
PAGE = (
    '<meta charset="utf-8">'
    '<body style="margin: 20px; color: {foreground}; background: {background}">'
    "<pre style=\"font: 20px/23px 'DejaVu Sans Mono'\">{code}</pre>"
)

if __name__ == "__main__":
    lines = Text.from_ansi(sys.stdin.read().rstrip()).split()
    columns = max(line.cell_len for line in lines) + 1
    console = Console(file=io.StringIO(), width=columns, record=True)
    console.print(*lines, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "demo.html")
        page.write_text(console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True))
        width, height = round(columns * CELL_WIDTH), len(lines) * CELL_HEIGHT
        screenshot(page, IMAGES / "demo.png", width + 2 * MARGIN, height + 2 * MARGIN)
