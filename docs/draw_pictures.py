"""Redraw the pictures of the tutorial and the mathematics page from the code printed above each.

Run as `python docs/draw_pictures.py`.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent
BLOCK_AND_PICTURE = re.compile(r"```python\n(.*?)```\s*(?:!\[[^\]]*\]\(([^)]+)\))?", re.DOTALL)


def draw(page: Path) -> None:
    namespace: dict[str, object] = {}
    for code, picture in BLOCK_AND_PICTURE.findall(page.read_text(encoding="utf-8")):
        exec(code, namespace)
        if picture:
            plt.savefig(DOCS / picture, dpi=100, bbox_inches="tight")
            palette = (
                Image.open(DOCS / picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            )
            palette.save(DOCS / picture, optimize=True)
        plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams.update({"font.size": 9, "figure.figsize": (5.2, 3.4)})
    for name in ("tutorial.md", "mathematics.md"):
        draw(DOCS / name)
