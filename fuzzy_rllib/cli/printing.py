"""Tables and sentences in the terminal, where nothing in a name is markup."""

import shutil
import textwrap

import typer

from fuzzy_rllib.answers.tables import as_text, printable
from fuzzy_rllib.records import Table

_WIDEST = 110


def print_table(title: str, table: Table) -> None:
    typer.secho(f"\n{printable(title)}", bold=True)
    print(as_text(table))


def print_sentences(sentences: list[str]) -> None:
    """Each on a line of its own, after an empty line. Names are never broken, so they can be copied."""
    width = min(shutil.get_terminal_size((_WIDEST, 24)).columns, _WIDEST)
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    if sentences:
        print("", *(wrapper.fill(printable(sentence)) for sentence in sentences), sep="\n")
