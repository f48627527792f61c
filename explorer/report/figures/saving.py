"""Writing a figure's files."""

import io
import os
from pathlib import Path

from matplotlib.figure import Figure


def save(figure: Figure, stem: Path) -> list[Path]:
    """As PNG and SVG. Call it under the theme, which keeps an SVG's text as text and its bytes repeatable."""
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return [_replace(Path(f"{stem}.{kind}"), data.getvalue()) for kind, data in (("png", png), ("svg", svg))]


def _replace(path: Path, data: bytes) -> Path:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path
