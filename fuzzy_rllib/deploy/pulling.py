"""`pull`: from a stored checkpoint to a bundle. It needs only the store, and runs no code from it."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fuzzy_rllib.answers.winner import Winner, pick_winner
from fuzzy_rllib.cohort.streams import reporting_scenarios, validation_scenarios
from fuzzy_rllib.deploy import recording
from fuzzy_rllib.deploy.bundle import Bundle, assemble
from fuzzy_rllib.deploy.manifest import MANIFEST, Condition, Episodes, Manifest, Objective, Provenance, parse
from fuzzy_rllib.deploy.output import check_folder, replacing, write_files
from fuzzy_rllib.deploy.recording import Covered, Recording
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep

_RL_MODULE_FILES = {"class_and_ctor_args.pkl", "metadata.json", "module_state.pkl"}


class Source(NamedTuple):
    """All that a bundle is made from."""

    manifest: Manifest
    recording: Recording
    onnx: bytes | None
    """None for a rule base, whose graph is made from its rules."""
    checkpoint: bytes

    def bundle(self, *, sources: bool = True) -> Bundle:
        return assemble(self.manifest, self.recording, self.onnx, sources=sources)


def pull(
    name: str,
    out: str | Path,
    *,
    variant: str | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    rl_module: str | Path | None = None,
    policy_class: str | None = None,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> dict[str, Any]:
    """Write a checkpoint as a bundle in the folder `out`, after checking each format against it.

    Args:
        name: A sweep's name, a run id, or an address such as `models:/quickstart@champion`.
        variant: With a sweep's name: take this variant instead of the best.
        seed: With a sweep's name: take this seed instead of the best.
        overwrite: Replace a bundle that is already there.
        rl_module: A second folder, for the checkpoint as an RLModule. RLlib's format is pickled.
        policy_class: For the RLModule of your own policy: its `module:Class`, which is then imported.

    Returns:
        What `pull --json` prints.
    """
    out = Path(out).expanduser()
    check_folder(out, overwrite)
    if rl_module is not None:
        rl_module = Path(rl_module).expanduser()
        if rl_module.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(
            rl_module.resolve()
        ):
            raise InputError("A bundle holds no pickle, so --rl-module needs a folder apart from --out.")
        check_folder(rl_module, overwrite, _RL_MODULE_FILES)

    source = _find(Store(store, tracking_uri), name, variant, seed)
    bundle = source.bundle()
    with replacing(out) as folder:
        write_files(folder, bundle.files)
        if rl_module is not None:
            from fuzzy_rllib.deploy.rl_module import restore

            module = restore(source.checkpoint, policy_class)
            with replacing(rl_module) as second_folder:
                module.save_to_path(second_folder)
    return bundle.summary(out) | {"rl_module": rl_module and str(rl_module)}


def _find(store: Store, name: str, variant: str | None, seed: int | None) -> Source:
    registered = name.startswith("models:")
    if not registered and not (re.fullmatch("[0-9a-f]{32}", name) and store.find(name) is None):
        sweep = store.read(name)
        return read_source(sweep, pick_winner(sweep, variant, seed))
    if variant is not None or seed is not None:
        raise InputError(f"{name} names one checkpoint, so --variant and --seed have nothing to choose from.")

    from fuzzy_rllib.tracking import registry

    if not registered:
        sweep, run = registry.find_run(store, name)
        winner = pick_winner(sweep, run.variant, run.seed)
        return read_source(sweep, Winner(winner.run, winner.variant, f"Run {name} was asked for."))
    version, read = registry.open_model(store, name)
    manifest = parse(Manifest, read(MANIFEST), name)
    reason = f"{name} is version {version}. When it was registered: {manifest.provenance.chosen_because}"
    manifest.provenance.chosen_because = reason
    states = parse(Recording, read(recording.STATES), name)
    return Source(manifest, states, read(recording.ONNX), read(layout.CHECKPOINT))


def read_source(sweep: "StoredSweep", winner: Winner) -> Source:
    from fuzzy_rllib.deploy.extraction import rule_system
    from fuzzy_rllib.policies.checkpoint import Checkpoint, read_description
    from fuzzy_rllib.policies.controller import Controller

    run, data = winner.run, sweep.checkpoint(winner.run)
    description, _ = read_description(data)
    task = description.task
    states = parse(Recording, sweep.file(run, recording.STATES), f"{recording.STATES} of run {run.run_id}")
    manifest = _manifest(sweep, winner, task)
    if (
        ":" in description.settings["name"]
    ):  # a user's class: its worker exported it, and nothing is built here
        if states.export_error:
            raise InputError(
                f"The policy {description.settings['name']} has no ONNX form: {states.export_error}"
            )
        return Source(manifest, states, sweep.file(run, recording.ONNX), data)

    policy = Checkpoint.from_bytes(data).policy
    if system := rule_system(policy, task):
        return Source(manifest.model_copy(update={"rules": system}), states, None, data)
    from fuzzy_rllib.deploy.tracing import traced_onnx

    return Source(manifest, states, traced_onnx(Controller(policy, task), task.obs_dim), data)


def _manifest(sweep: "StoredSweep", winner: Winner, task: Task) -> Manifest:
    run, settings, select = winner.run, winner.variant.settings, sweep.plan.select
    evaluation = settings["evaluation"]
    conditions = {
        name: Condition(
            keywords=keywords,
            validation=_episodes(
                validation_scenarios(evaluation["validation_episodes"]), run.validation[name]
            ),
            test=_episodes(
                reporting_scenarios(run.seed, evaluation["episodes"]),
                {metric: run.score(name, metric) for metric in run.test[name]},
            ),
        )
        for name, keywords in evaluation["conditions"].items()
    }
    recorded = ("variant", "seed", "run_id", "status", "env_steps", "updates", "weights_sha256", "software")
    return Manifest(
        provenance=Provenance(
            sweep=sweep.name,
            chosen_because=winner.reason,
            policy=settings["policy"],
            algorithm=settings["algorithm"],
            **{key: getattr(run, key) for key in recorded},
        ),
        spaces=task,
        covered=_covered(sweep, winner),
        environment=settings["env"],
        objective=Objective(
            metric=select.metric if select.metric in task.metrics else "return",
            condition=select.condition if select.condition in conditions else next(iter(conditions)),
        ),
        conditions=conditions,
        rules=None,
    )


def _episodes(reset_seeds: list[int], scores: Mapping[str, float]) -> Episodes:
    finite = {metric: score if math.isfinite(score) else None for metric, score in scores.items()}
    return Episodes(reset_seeds=reset_seeds, scores=finite)


def _covered(sweep: "StoredSweep", winner: Winner) -> Covered | None:
    try:
        return parse(Covered, sweep.file(winner.run, recording.COVERED), recording.COVERED)
    except InputError:  # a run that met no training state has no such file
        return None
