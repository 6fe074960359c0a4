from pathlib import Path

import jsonschema
import pytest

from fuzzy_rllib.sweep.reading import parse_sweep, shipped
from fuzzy_rllib.sweep.reference import generated_files, json_schema

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def editor():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    return jsonschema.Draft202012Validator(json_schema())


def test_the_committed_schema_and_reference_are_current():
    stale = [name for name, text in generated_files().items() if (DOCS / name).read_text("utf-8") != text]
    assert stale == [], "run: python -m fuzzy_rllib.sweep.reference docs"


@pytest.mark.parametrize("name", shipped())
def test_an_editor_accepts_the_shipped_sweeps(editor, name):
    editor.validate(parse_sweep(shipped()[name].read_text("utf-8"), name))


@pytest.mark.parametrize(
    "mistake",
    [
        "algorithm: {name: ppo, batch_size: 3}",
        "algorithm: {name: ppo, lr: -1}",
        "policy: tks",
        "variants: {a: {policy: {name: mlp, rules: 2}}}",
        "compare: [{basline: a}]",
    ],
)
def test_an_editor_marks_mistakes(editor, mistake):
    assert editor.is_valid({"name": "a"})
    assert not editor.is_valid(parse_sweep(f"name: a\n{mistake}", "sweep.yaml"))


def test_the_examples_in_the_manual_plan(plan_of):
    for page in ("../README.md", "sweep-file.md", "search.md", "evolving.md"):
        blocks = (DOCS / page).read_text("utf-8").split("```yaml\n")[1:]
        examples = [block.partition("```")[0] for block in blocks]
        assert all(plan_of(example).variants for example in examples if 'id: "my_plant' not in example)
