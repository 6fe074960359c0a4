"""The templates of a bundle's text files, and the filters that keep a user's names text in each."""

import re
from collections.abc import Iterable
from typing import Any

import jinja2

from fuzzy_rllib.answers.tables import markdown_text


def one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def _comment(text: str) -> str:
    """Safe inside /* */: it neither ends nor opens a comment, and holds no trigraph."""
    return re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", one_line(text))


def _braces(values: Any) -> str:
    """A C initialiser. `repr` gives the shortest digits that read back as the same double."""
    return "{" + ", ".join(map(_braces, values)) + "}" if isinstance(values, Iterable) else repr(values)


def _markdown(text: object) -> str:
    """An underscore inside a word is no markup, and reads better bare where the file is not rendered."""
    return re.sub(r"(?<=[^\W_])\\_(?=[^\W_])", "_", markdown_text(str(text)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fuzzy_rllib.deploy"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(comment=_comment, braces=_braces, markdown=_markdown)


def render(file_name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{file_name}.jinja").render(values)
