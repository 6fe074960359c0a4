"""From a sweep's name or path to plain data whose keys remember their lines."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from fuzzy_rllib.sweep.problems import Key, Location, dotted, listed, problem, shown, unknown

MAX_BYTES = 1_000_000

_TAG = "tag:yaml.org,2002:"
_NAMING_KEYS = {
    "name",
    "baseline",
    "of",
    "like",
    "teacher",
    "variants",
    "condition",
    "conditions",
    "metric",
    "unit",
}
_NUMBER_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*(, ?\d[\d.]*)+([eE][-+]?\d+)?")
_THOUSANDS_WITH_POINT = re.compile(r"[1-9]\d{0,2}\.000")
_COUNTED = ("steps", "updates", "size", "starts", "interval", "episodes", "states")
_QUOTED_OR_ODD_SPACE = re.compile(
    r"""("[^"\n]*"|'[^'\n]*')|\xa0|(?<=[:,])[ \t]+|(?<![ \t])[ \t]+(?=#|$)""", re.M
)
"""Outside quotes these become spaces: no-break spaces, which come with text copied from a web page, and the
tabs that YAML 1.2 allows but ruamel does not, after a colon or comma and at the end of a line."""


class BareSwitch(str):
    """An unquoted yes, no, on or off: text in YAML 1.2, though its writer most likely meant true or false."""


def shipped() -> dict[str, Path]:
    """The sweeps that come with the package, by name: inside it in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "tune_configs"
    folder = inside if inside.is_dir() else package.parent / "tune_configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(sweep: str | Path) -> Path:
    """The file that a path, or else the name of a shipped sweep, stands for."""
    path = Path(sweep).expanduser()
    if path.is_file():
        return path.absolute()
    sweeps = shipped()
    if str(sweep) in sweeps:
        return sweeps[str(sweep)]
    if path.is_dir():
        raise problem(str(sweep), f"this is a folder. Name a sweep file, or one of: {listed(sweeps)}.")
    raise problem(str(sweep), "no such file, and " + unknown("shipped sweep", path.stem, sweeps))


def read_text(path: Path) -> str:
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise problem(
                path.name,
                f"the file has {size:,} bytes and the limit is {MAX_BYTES:,} (1 MB). "
                "Write repeated variants as a `grid`, or split the sweep.",
            )
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise problem(str(path), f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise problem(
            f"{path.name}, line {line}", "this is not UTF-8 text. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_sweep(text: str, file_name: str) -> dict[str, Any]:
    data = _Parser(text, file_name, count_lines=True).parse(())
    if not isinstance(data, dict):
        found = "is empty" if data is None else f"holds {shown(data)}"
        raise problem(
            file_name, f"the file {found}. A sweep needs `name:`, `env:`, `algorithm:` and `policy:`."
        )
    return data


def parse_override(argument: str) -> tuple[Key, Any]:
    """The dotted key and the value of a `--set KEY=VALUE`."""
    where = f"--set {argument}"
    key, equals, text = (part.strip() for part in argument.partition("="))
    if not (key and equals and text):
        raise problem(where, "should be KEY=VALUE, such as algorithm.lr=1e-3.")
    return Key(key, where), _Parser(text, where, count_lines=False).parse((key,))


class _Parser:
    """YAML 1.2 without tags. Keys and names stay as typed, so a variant may be called `1.10` or `true`."""

    def __init__(self, text: str, source: str, count_lines: bool) -> None:
        self._text = _QUOTED_OR_ODD_SPACE.sub(lambda found: found[1] or " " * len(found[0]), text)
        self._source, self._count_lines = source, count_lines
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.composer.warn_double_anchors = False
        self._sizes: dict[int, int] = {}

    def parse(self, location: Location) -> Any:
        try:
            documents = [node for node in self._yaml.compose_all(self._text) if node.tag != _TAG + "null"]
            if not documents:
                return None
            if len(documents) > 1:
                raise problem(
                    self._where(documents[1]), "a second document starts here. Give each sweep a file."
                )
            if self._size(documents[0]) > MAX_BYTES:
                raise problem(
                    self._source, f"its aliases expand past the limit of {MAX_BYTES:,} bytes (1 MB)."
                )
            return self._value(documents[0], location)
        except RecursionError:
            raise problem(self._source, "values are nested too deeply, or an alias holds itself.") from None
        except ReaderError as error:
            line = self._text.count("\n", 0, error.position)
            raise problem(
                self._line(line), f"remove the control character {chr(error.character)!r}."
            ) from None
        except MarkedYAMLError as error:
            raise self._syntax_problem(error) from None

    def _line(self, index: int) -> str:
        return f"{self._source}, line {index + 1}" if self._count_lines else self._source

    def _where(self, node: Node) -> str:
        return self._line(node.start_mark.line)

    def _syntax_problem(self, error: MarkedYAMLError) -> Exception:
        index = error.problem_mark.line
        if "\t" in self._text.split("\n")[index]:
            return problem(self._line(index), "this line has a tab. YAML needs spaces.")
        begun = error.context_mark.line if error.context and error.context_mark else index
        context = f" ({error.context} that starts on line {begun + 1})" if begun != index else ""
        return problem(
            self._line(index),
            f"not valid YAML: {error.problem}{context}.\n"
            "Check the indentation, the brackets and quotes, and that a space follows each colon.",
        )

    def _size(self, node: Node) -> int:
        """The characters under a node with its aliases written out, found without writing them out."""
        if isinstance(node, ScalarNode):
            return len(node.value) + 1
        if id(node) not in self._sizes:
            children = (
                node.value if isinstance(node, SequenceNode) else [n for pair in node.value for n in pair]
            )
            self._sizes[id(node)] = 1 + sum(self._size(child) for child in children)
        return self._sizes[id(node)]

    def _value(self, node: Node, location: Location) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in {"map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value", "merge"}:
            raise problem(
                self._where(node), f"`{dotted(location)}` has the tag {node.tag}. Tags are not read."
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, location)
        if isinstance(node, SequenceNode):
            if pair := _split_decimal(node.value):
                raise self._comma_problem(node, location, pair)
            return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, ScalarNode)
        return self._scalar(node, kind, location)

    def _mapping(self, node: MappingNode, location: Location) -> dict[Key, Any]:
        for (key, value), (next_key, next_value) in pairwise(node.value):
            if _digits_touch(value, next_key) and next_value.value == "":  # {lr: 0,01} is {lr: 0, 01: }
                raise self._comma_problem(key, (*location, key.value), f"{value.value},{next_key.value}")
        merged: dict[Key, Any] = {}
        own: dict[Key, Any] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise problem(self._where(key), "a key should be a name. Is a bracket doubled or misplaced?")
            if (name := _name_of(key)) in lines:
                first = f", first on line {lines[name]}" if self._count_lines else ""
                raise problem(self._where(key), f"`{dotted((*location, key.value))}` is given twice{first}.")
            lines[name] = key.start_mark.line + 1
            if key.tag != _TAG + "merge":
                own[Key(name, self._where(key))] = self._value(value, (*location, key.value))
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise problem(self._where(key), "`<<` takes an alias of `key: value` pairs.")
                merged = self._mapping(source, location) | merged
        return {key: value for key, value in merged.items() if key not in own} | own

    def _scalar(self, node: ScalarNode, kind: str, location: Location) -> Any:
        text, plain = _text_of(node), node.style is None
        *outer, last = ["", *(word for step in location if isinstance(step, str) for word in step.split("."))]
        if kind != "null" and last in _NAMING_KEYS and {"kwargs", "conditions"}.isdisjoint(outer):
            return _name_of(node)
        if plain and _NUMBER_WITH_COMMA.fullmatch(text):
            raise self._comma_problem(node, location, text)
        if kind not in {"int", "float", "bool", "null"}:
            return BareSwitch(text) if plain and text.lower() in {"yes", "no", "on", "off"} else text
        setting = f"`{dotted(location)}` is {shown(text)}"
        if _THOUSANDS_WITH_POINT.fullmatch(text) and last.endswith(_COUNTED):
            whole = text.removesuffix(".000")
            raise problem(self._where(node), f"{setting}, which is ambiguous. Write {whole} or {whole}000.")
        try:
            value = self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError, YAMLError):
            raise problem(self._where(node), f"{setting}, which cannot be read as {kind}.") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise problem(self._where(node), f"{setting}. Numbers should be finite.")
        return value

    def _comma_problem(self, node: Node, location: Location, text: str) -> Exception:
        return problem(
            self._where(node),
            f"`{dotted(location)}` has {shown(text)}, which is not a number.\n"
            "Write decimals as 0.01, thousands as 20000 or 20_000, and lists as [1, 2].",
        )


def _text_of(node: Node) -> str:
    """JSON escapes a character such as an emoji in two halves, which ruamel leaves apart."""
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _name_of(node: Node) -> str:
    """An accent may be stored apart from its letter; names that look the same must be the same."""
    return unicodedata.normalize("NFC", _text_of(node))


def _digits_touch(left: Node, right: Node) -> bool:
    """Whether two scalars read like one number with a comma inside."""
    return (
        isinstance(left, ScalarNode)
        and isinstance(right, ScalarNode)
        and left.style is right.style is None
        and right.start_mark.index == left.end_mark.index + 1
        and bool(_NUMBER_WITH_COMMA.fullmatch(f"{left.value},{right.value}"))
    )


def _split_decimal(items: Sequence[Node]) -> str | None:
    """The first number that a list such as [0,01] or [0,9, 0,99] splits in two. [64,64] splits none."""
    pairs = list(pairwise(items))
    touching = [_digits_touch(left, right) and "." not in left.value + right.value for left, right in pairs]
    paired_up = len(items) >= 4 and touching == [True, False] * (len(items) // 2 - 1) + [True]
    for (left, right), touches in zip(pairs, touching, strict=True):
        if touches and (paired_up or re.match(r"0\d", right.value)):
            return f"{left.value},{right.value}"
    return None
