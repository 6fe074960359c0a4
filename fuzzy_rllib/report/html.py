"""Pages that need no other file. Whatever a template is given stays text."""

import json
from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fuzzy_rllib.answers import tables, wording

_TEMPLATES = Environment(
    loader=PackageLoader("fuzzy_rllib.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"wording": wording, "zip": zip}
_TEMPLATES.tests["needs_words"] = wording.needs_words
_TEMPLATES.filters |= {
    "base64": lambda content: b64encode(content).decode(),
    "json": lambda value: json.dumps(value, ensure_ascii=False),
    "cell_text": tables.cell_text,
    "is_numeric": tables.is_numeric,
    "for_reading": tables.for_reading,
}


def render(template: str, **values: Any) -> str:
    """Fill a file of `templates/`. Pages extend `base.html` and take tables and figures from `parts.html`."""
    return _TEMPLATES.get_template(template).render(values)
