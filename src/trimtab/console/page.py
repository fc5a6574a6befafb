"""The one HTML page, and the files that it loads."""

from functools import cache
from importlib.resources import files
from string import Template

import msgspec

# Trusted Types makes the browser refuse any string as markup, so a name can only ever be text.
POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"
POLICY += "; require-trusted-types-for 'script'"
CHART_LIBRARY = "Chart.bundle.js"
STYLES = "console.css"
_SHEETS = ("theme.css", "base.css", "parts.css", "pages.css", "narrow.css")  # in cascade order


@cache
def static_files() -> dict[str, bytes]:
    own = files(__package__) / "static"
    library = files("chartkick") / "django" / "static" / "chartkick" / CHART_LIBRARY
    scripts = {f.name: f.read_bytes() for f in (*own.iterdir(), library) if f.name.endswith(".js")}
    return scripts | {STYLES: b"".join((own / sheet).read_bytes() for sheet in _SHEETS)}


def render(head: str, data: object) -> str:
    """`head` is markup that loads the styles and scripts; they find `data` in the page."""
    template = (files(__package__) / "static" / "index.html").read_text(encoding="utf-8")
    return Template(template).substitute(head=head, data=embedded(data))


def embedded(data: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")
