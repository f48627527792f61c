"""Writing a figure's files."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from explorer.model.files import check_replaceable, replace_file
from explorer.report.figures import fonts

_MAKER = "gemm-explorer, with Matplotlib"  # in a file's metadata, by which a later figure may replace it


def png_of(figure: Figure) -> bytes:
    png = io.BytesIO()
    # An SVG is drawn with its viewer's fonts, so only the PNG spells anything out.
    texts = {text: text.get_text() for axes in figure.axes for text in axes.texts}
    for text, words in texts.items():
        text.set_text(fonts.spelled(words))
    figure.savefig(png, format="png", metadata={"Software": _MAKER}, pil_kwargs={"compress_level": 3})
    for text, words in texts.items():
        text.set_text(words)
    return png.getvalue()


def save(figure: Figure, stem: Path, overwrite: bool = False) -> list[Path]:
    """Save as PNG and SVG. Call it under the theme, which keeps an SVG's text as text and its bytes repeatable."""
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": _MAKER})
    files = {Path(f"{stem}.png"): png_of(figure), Path(f"{stem}.svg"): svg.getvalue()}
    for path in files:
        check_replaceable(path, "a figure", lambda data: _MAKER.encode() in data[:2048], overwrite)
    return [replace_file(path, data) for path, data in files.items()]
