"""The JSON Schema for editors and the reference page, both written from the classes that validate a sweep.

Run `python -m fuzzy_rllib.sweep.reference docs` after changing any setting.
"""

import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from fuzzy_rllib.algorithms.distill.settings import DistillSettings, RoundsSettings
from fuzzy_rllib.algorithms.registry import ALGORITHMS
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.envs.settings import EnvSettings, InputSettings
from fuzzy_rllib.execution.resources import Resources
from fuzzy_rllib.policies.registry import POLICIES
from fuzzy_rllib.policies.user import UserPolicySettings
from fuzzy_rllib.search.space import Dimension
from fuzzy_rllib.sweep.layers import SECTIONS
from fuzzy_rllib.sweep.schema import (
    AblationsEntry,
    CompareEntry,
    SearchSettings,
    SelectSettings,
    SweepFile,
    VariantEntry,
)

Schema = dict[str, Any]

_PAGE: dict[str, type[BaseModel]] = {
    "The file": SweepFile,
    "`env`": EnvSettings,
    "An entry of `env.inputs`": InputSettings,
    **{f"`algorithm`: `{name}`": settings for name, settings in ALGORITHMS.items() if name != "distill"},
    "`algorithm`: `distill` with `fine_tuning: evolution`": RoundsSettings,
    "`algorithm`: `distill` with `fine_tuning: dqn`": DistillSettings,
    **{f"`policy`: `{name}`": settings for name, settings in POLICIES.items()},
    "`policy`: `module:Class`": UserPolicySettings,
    "`evaluation`": EvaluationSettings,
    "An entry of `variants`": VariantEntry,
    "`search`": SearchSettings,
    "An entry of `search.space`": Dimension,
    "An entry of `ablations`": AblationsEntry,
    "An entry of `compare`": CompareEntry,
    "`select`": SelectSettings,
    "`resources`": Resources,
}
_OTHER_KINDS = {"distill": [RoundsSettings]}
_SHORT_FORMS: dict[type[BaseModel], str] = {
    EnvSettings: "string",
    InputSettings: "string",
    SearchSettings: "string",
    Dimension: "array",
}
_TYPE_NAMES = {"integer": "whole number", "string": "text", "boolean": "true or false", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _definitions() -> dict[str, Schema]:
    models = [(model, "validation") for model in _PAGE.values()]
    return models_json_schema(models, schema_generator=_Untitled)[1]["$defs"]  # type: ignore[arg-type]


def json_schema() -> Schema:
    """What an editor can check. A layer may give just part of a section, so none has required keys."""
    definitions = _definitions()
    sections: list[type[BaseModel]] = [EnvSettings, RoundsSettings, *ALGORITHMS.values(), *POLICIES.values()]
    for model in sections:
        definitions[model.__name__].pop("required", None)
    for model, short_form in _SHORT_FORMS.items():
        definitions[model.__name__]["type"] = ["object", short_form]
    for model in (VariantEntry, EvaluationSettings, SelectSettings, Resources):
        definitions[model.__name__]["type"] = ["object", "null"]
    definitions |= {"env": _ref("EnvSettings"), "evaluation": _ref("EvaluationSettings")}
    definitions["algorithm"] = _one_of_named(ALGORITHMS, {"enum": list(ALGORITHMS)})
    definitions["policy"] = _one_of_named(POLICIES, {"anyOf": [{"enum": list(POLICIES)}, {"pattern": ":"}]})
    for owner in ("SweepFile", "VariantEntry"):
        properties = definitions[owner]["properties"]
        properties |= {key: _ref(key) | {"description": properties[key]["description"]} for key in SECTIONS}
        definitions[owner]["patternProperties"] = {rf"^({'|'.join(SECTIONS)})\.": {}}
    for owner in ("SweepFile", "AblationsEntry"):
        definitions[owner]["properties"]["variants"]["additionalProperties"] = _ref("VariantEntry")
    sweep = definitions.pop("SweepFile")
    return {"$schema": _Untitled.schema_dialect, **sweep, "title": "fuzzy-rllib sweep", "$defs": definitions}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _one_of_named(classes: Mapping[str, type[BaseModel]], names: Schema) -> Schema:
    """A name, or a section whose keys its `name` decides. Without a name, an earlier layer decides."""
    branches = [
        {
            "if": {"properties": {"name": {"const": name}}, "required": ["name"]},
            "then": {"anyOf": [_ref(kind.__name__) for kind in (settings, *_OTHER_KINDS.get(name, ()))]},
        }
        for name, settings in classes.items()
    ]
    return {
        "if": {"type": "object"},
        "then": {"properties": {"name": names}, "allOf": branches},
        "else": names,
    }


def reference_page() -> str:
    definitions = _definitions()
    lines = [
        "# Sweep file reference",
        "",
        "Every key of a sweep file, with its default. [The sweep file](sweep-file.md) shows them in use.",
        "`python -m fuzzy_rllib.sweep.reference docs` writes this page from the code.",
    ]
    for title, model in _PAGE.items():
        lines += ["", f"## {title}", "", inspect.cleandoc(model.__doc__ or "")]
        if rows := list(_rows(definitions[model.__name__])):
            lines += ["", "| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


def _rows(definition: Schema) -> Iterator[str]:
    for key, field in definition["properties"].items():
        if "description" not in field:
            continue  # a section's `name`, which its heading gives
        default = field.get("default")
        shown = "" if default in (None, {}, []) or "$ref" in field else f"`{json.dumps(default)}`"
        meaning = " ".join(field["description"].split()).replace("|", r"\|")
        required = key in definition.get("required", ())
        yield f"| `{key}` | {_type_name(field)} | {'required' if required else shown} | {meaning} |"


def _type_name(field: Schema) -> str:
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_type_name(option) for option in options if option.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    if field.get("type") == "array":
        return "pair" if "prefixItems" in field else "list"
    kind = field.get("type", "object")
    bounds = ", ".join(f"{sign} {field[bound]}" for bound, sign in _BOUNDS.items() if bound in field)
    return f"{_TYPE_NAMES.get(kind, kind)} {bounds}".strip()


def generated_files() -> dict[str, str]:
    return {
        "sweep.schema.json": json.dumps(json_schema(), indent=1) + "\n",
        "sweep-reference.md": reference_page(),
    }


if __name__ == "__main__":
    for file_name, text in generated_files().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
