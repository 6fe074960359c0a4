"""What `pull`, `explain`, `prune` and `evaluate` print for people."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fuzzy_rllib.answers.tables import as_text, printable, table_of
from fuzzy_rllib.answers.wording import counted
from fuzzy_rllib.cli.printing import print_sentences, print_table

if TYPE_CHECKING:
    from fuzzy_rllib.deploy.explaining import Explanation
    from fuzzy_rllib.deploy.manifest import Manifest

_ROWS = 12
_NOT_FINITE = "A dash means that an episode's score was not finite, as when the plant's state blows up."
_DIFFERENCE = (
    "The plant or its software has changed, or it draws numbers that `reset(seed=...)` does not fix. "
    "A policy of your own runs in float32, where rounding alone can differ."
)


def print_pulled(pulled: dict[str, Any]) -> None:
    rules = f", {counted(pulled['rules'], 'rule')}" if pulled["rules"] else ""
    identity = f"{pulled['variant']}, seed {pulled['seed']}{rules} (run {pulled['run_id']})."
    print_sentences([identity, pulled["chosen_because"]])
    print_table(
        "Test scores", table_of({"condition": name} | scores for name, scores in pulled["test"].items())
    )
    _print_files(pulled)
    if pulled["rl_module"]:
        print_sentences([f"Wrote the RLModule to {pulled['rl_module']}."])


def print_pruned(pruned: dict[str, Any]) -> None:
    metric, before, after = pruned["metric"], pruned["rules_before"], pruned["rules"]
    path = [
        {"rules": step["rules"]}
        | {metric if name == "default" else name: score for name, score in step["validation"].items()}
        | {"": "<- kept" if step["rules"] == after else ""}
        for step in pruned["path"]
    ]
    print_table(
        f"Validation {metric}, over {counted(pruned['validation_episodes'], 'episode')}", table_of(path)
    )
    scores = [
        {"condition": name, "rules": rules} | tested[name]
        for name in pruned["test"]
        for rules, tested in ((before, pruned["test_before"]), (after, pruned["test"]))
    ]
    print_table("Test scores, which played no part in the choice", table_of(scores))
    if after == before:
        print_sentences(["No rule was removed."])
    _print_files(pruned)


def print_evaluated(rows: list[dict[str, Any]], written: list[Path]) -> None:
    table = [
        {"condition": row["condition"]}
        | {f"{key} =": json.dumps(value, ensure_ascii=False) for key, value in row["changes"].items()}
        | row["metrics"]
        for row in rows
    ]
    print_table(f"Means over {counted(len(rows[0]['episodes']['return']), 'episode')}", table_of(table))
    if any(None in row["metrics"].values() for row in rows):
        print_sentences([_NOT_FINITE])
    if differing := [row for row in rows if row["reproduced"] is False]:
        recorded = table_of({"condition": row["condition"]} | row["recorded"] for row in differing)
        print_table("The recorded scores are not exactly these", recorded)
        print_sentences([_DIFFERENCE])
    elif rows[0]["reproduced"]:
        print_sentences(["These are the recorded test scores, exactly."])
    print_sentences([f"Wrote {path}" for path in written])


def print_explained(manifest: "Manifest", explanation: "Explanation", page: Path | None) -> None:
    from fuzzy_rllib.report.explanation_tables import parts

    print_sentences([explanation.policy, *explanation.notes])
    for part in parts(manifest, explanation, _ROWS):
        typer.secho(f"\n{printable(part.title)}", bold=True)
        if part.table:
            print(as_text(part.table))
        print_sentences([" ".join(filter(None, part.sentences))] if part.sentences else [])
    print_sentences([f"Wrote {page}" if page else "For the plots, add --out explanation.html."])


def _print_files(made: dict[str, Any]) -> None:
    names = sorted(made["files"] | made["remarks"])
    table = {
        "file": names,
        "bytes": [made["files"].get(name) for name in names],
        "check": [made["remarks"].get(name, "") for name in names],
    }
    print_table(f"Wrote {made['out']}", table)
