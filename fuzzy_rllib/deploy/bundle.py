"""Making a bundle's files, and putting them in place all at once."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzy_rllib.deploy.c_code import c_files
from fuzzy_rllib.deploy.fll import fll_obstacle, fll_text
from fuzzy_rllib.deploy.loading import Policy
from fuzzy_rllib.deploy.manifest import MANIFEST, Manifest
from fuzzy_rllib.deploy.onnx_graph import rules_onnx
from fuzzy_rllib.deploy.recording import ONNX, STATES, Recording
from fuzzy_rllib.deploy.rule_system import RuleSystem
from fuzzy_rllib.deploy.templating import render
from fuzzy_rllib.deploy.verification import verify
from fuzzy_rllib.deploy.wording import MOST_CONDITIONS, named_sets, notes, rule_texts


@dataclass(frozen=True)
class Bundle:
    """A bundle in memory, checked."""

    manifest: Manifest
    files: dict[str, bytes]
    remarks: dict[str, str]
    """By file name: what its check found, or why there is no such file."""

    def summary(self, out: Path) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "out": str(out),
            **manifest.provenance.model_dump(
                include={"sweep", "variant", "seed", "run_id", "chosen_because"}
            ),
            "rules": manifest.rules and len(manifest.rules.numbers),
            "test": {name: condition.test.scores for name, condition in manifest.conditions.items()},
            "files": {name: len(content) for name, content in sorted(self.files.items())},
            "remarks": self.remarks,
        }


def assemble(
    manifest: Manifest, recording: Recording, onnx: bytes | None = None, *, sources: bool = True
) -> Bundle:
    """Every format of the policy, checked against the recording. A policy without rules brings its `onnx`.

    Without `sources` there is only what `load_policy` runs, which spares the C compiler.
    """
    system, texts, remarks = manifest.rules, dict[str, str](), {}
    if system:
        onnx = rules_onnx(system)
    if system and sources:
        texts = {"rules.md": _rules_page(manifest, system), **c_files(manifest, system)}
        if obstacle := fll_obstacle(system):
            remarks["policy.fll"] = f"not written: {obstacle}"
        else:
            texts["policy.fll"] = fll_text(manifest, system)
    assert onnx is not None
    manifest = manifest.model_copy(update={"onnx_sha256": hashlib.sha256(onnx).hexdigest()})
    remarks = verify(Policy(manifest, onnx), texts, recording) | remarks
    texts |= {MANIFEST: manifest.model_dump_json(indent=2) + "\n", STATES: recording.model_dump_json() + "\n"}
    return Bundle(manifest, {ONNX: onnx} | {name: text.encode() for name, text in texts.items()}, remarks)


def _rules_page(manifest: Manifest, system: RuleSystem) -> str:
    telling = [
        (group, [(entry, named) for entry in group.variables if (named := named_sets(entry))])
        for group in system.groups
    ]
    sets = [(group, variables) for group, variables in telling if 0 < len(variables) <= MOST_CONDITIONS]
    return render("rules.md", manifest=manifest, notes=notes(system), rules=rule_texts(system), sets=sets)
