"""A page as one file, with its style, scripts and data inside."""

import base64
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from explorer.model.files import check_replaceable, replace_file
from explorer.model.version import __version__
from explorer.report.page.parts import Page
from explorer.report.text import printable

MAP_SCRIPTS = ("ticks.js", "plots.js", "scales.js", "maps.js")


def render(page: Page) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    maps = [get_plotlyjs(), *map(_asset, MAP_SCRIPTS)] if any(section.atlas for section in page.sections) else []
    return environment.from_string(_asset("page.html")).render(
        page=page,
        base64=base64.b64encode,
        version=__version__,
        style=Markup(_asset("page.css")),
        scripts=[Markup(script) for script in (*maps, _asset("tables.js"))],
    )


def check_page(path: Path, overwrite: bool) -> None:
    """Raise InputError if a page may not be written there. An earlier page is told by its footer."""
    check_replaceable(path, "the page", lambda data: b"<footer>Written by explorer " in data, overwrite)


def save(html: str, path: Path) -> Path:
    return replace_file(path, html.encode(errors="backslashreplace"))


def _asset(name: str) -> str:
    return files("explorer.report.page").joinpath(name).read_text(encoding="utf-8")
