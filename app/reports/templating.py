"""The template environment that the report and the pages share."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracegrade.reports import charts, formats, reading

FOLDER = Path(__file__).parent
STYLESHEET = FOLDER / "style.css"
_FILTERS = (
    "percent",
    "interval",
    "number",
    "compact",
    "duration",
    "money",
    "moment",
    "plural",
    "words",
    "clip",
)


def environment(*folders: Path) -> Environment:
    made = Environment(
        loader=FileSystemLoader([*folders, FOLDER / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    made.filters |= {name: getattr(formats, name) for name in _FILTERS}
    made.globals |= {"charts": charts, "formats": formats, "reading": reading}
    return made
