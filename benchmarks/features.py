"""Every feature at its usual size and at ten times that: `python benchmarks/features.py [--only PART]...`.

training  Each policy under each algorithm, continuous actions, a large grid and a slow environment.
runs      Distillation and evaluation as a worker does them, and what a search adds to its trials.
record    Storing runs in MLflow, `plan`, `results`, `compare` and `report`, from Python.
bundles   `pull`, `evaluate`, `explain` and `prune` on a grid over five inputs, from Python.
commands  The commands on `quickstart`, with all that they start. This part needs Linux.

Times are processor time. Those from Python leave out imports, which the commands include.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
import store as made_up
from gymnasium.envs.classic_control import CartPoleEnv
from timing import processor_seconds

import fuzzy_rllib
from fuzzy_rllib.algorithms.training import build_algorithm, repeatable_arithmetic
from fuzzy_rllib.envs.array_plant import State
from fuzzy_rllib.envs.classic_arrays import ArrayCartPole
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.execution.local_ray import rllib_in_this_process
from fuzzy_rllib.running.trial import CohortJob, run_cohort
from fuzzy_rllib.search.optimiser import propose
from fuzzy_rllib.search.records import SearchTrial
from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.sweep.variant import VariantSettings
from fuzzy_rllib.tracking.store import Store

SEEDS = list(range(10))
STRETCHES = {  # two stages each: a warm-up, and the one that is timed
    "ppo": {"env_steps": 2048, "rollout_steps": 1024},
    "dqn": {"env_steps": 160, "learning_starts": 0},
    "evolution": {"env_steps": 6000},
    "fuzzy_q": {"env_steps": 1000},
}
_LOADED_ON_FIRST_USE = (
    *("algorithms.distill.algorithm", "algorithms.distill.rounds", "algorithms.ppo.algorithm"),
    *("deploy.evaluating", "deploy.explaining", "deploy.pruning", "deploy.pulling", "report.page"),
)
_PR_SET_CHILD_SUBREAPER = 36


class FiveInputs(ArrayCartPole):
    """CartPole that also observes where the pole's tip is."""

    horizon = 200

    def __init__(self) -> None:
        super().__init__(CartPoleEnv())
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (5,))

    def observe(self, state: State) -> np.ndarray:
        cart = state["state"]
        return np.column_stack([cart, cart[:, 0] + np.sin(cart[:, 2])])


class SlowPole(CartPoleEnv):
    def __init__(self, microseconds: int) -> None:
        super().__init__()
        self._seconds = microseconds / 1e6

    def step(self, action: Any) -> Any:
        end = time.process_time() + self._seconds
        step = super().step(action)
        while time.process_time() < end:
            pass
        return step


gymnasium.register("FiveInputs-v0", FiveInputs)
gymnasium.register("SlowPole-v0", SlowPole, max_episode_steps=500)


def seconds(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    before = processor_seconds()
    function(*arguments, **keywords)
    return processor_seconds() - before


def heading(first: str, *others: str) -> None:
    print(f"\n| {first} | {' | '.join(others)} |\n|---|{'--:|' * len(others)}")


def row(name: str, *figures: float) -> None:
    cells = (
        f"{each:,.0f}" if each >= 100 else f"{each:#.3g}" if each >= 1 else f"{each:.2f}" for each in figures
    )
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def step_microseconds(algorithm: str, policy: dict[str, Any], env: dict[str, Any]) -> float:
    """For one seed of a cohort, with that step's share of the updates."""
    sections = {"env": env, "policy": policy, "algorithm": {"name": algorithm, **STRETCHES[algorithm]}}
    settings = VariantSettings.model_validate(sections)
    task = measure_ranges(describe(settings.env), settings.env)
    cohort = settings.cohort(task, SEEDS, stages=2)
    trainer = build_algorithm(cohort)
    with repeatable_arithmetic(), closing(trainer.runner.envs):
        trainer.train()
        before = trainer.env_steps
        return 1e6 * seconds(trainer.train) / (trainer.env_steps - before) / len(SEEDS)


def training(folder: Path) -> None:
    def sizes(name: str, key: str, *values: Any, env: str = "CartPole-v1") -> list[tuple[Any, ...]]:
        short = {"id": env, "evaluation_step_limit": 50}  # which also ends the episodes of evolution
        return [({"name": name, key: value}, short) for value in values]

    everywhere = {
        "`tsk`, 4 and 40 rules": sizes("tsk", "rules", 4, 40),
        "`tsk_grid`, 5 inputs, 243 and 3,125 rules": sizes(
            "tsk_grid", "memberships", 3, 5, env="FiveInputs-v0"
        ),
        "`anfis`, 16 and 160 rules": sizes("anfis", "rules", 16, 160),
        "`mlp`, 64-64 and 208-208": sizes("mlp", "hidden", [64, 64], [208, 208]),
    }
    cases = [(algorithm, *case) for algorithm in ("ppo", "dqn", "evolution") for case in everywhere.items()]
    slow = [({"name": "tsk"}, {"id": "SlowPole-v0", "kwargs": {"microseconds": each}}) for each in (20, 200)]
    cases += [
        (
            "ppo",
            "`tsk`, 4 and 40 rules, continuous Pendulum",
            sizes("tsk", "rules", 4, 40, env="Pendulum-v1"),
        ),
        ("ppo", "`tsk`, an environment of 20 and 200 µs a step", slow),
        ("fuzzy_q", "`fql`, 625 and 6,561 rules", sizes("fql", "memberships", 5, 9)),
        ("fuzzy_q", "`dfql`, room for 512 and 5,120 rules", sizes("dfql", "max_rules", 512, 5120)),
        ("fuzzy_q", "`denfis`, room for 256 and 2,560 rules", sizes("denfis", "max_rules", 256, 2560)),
    ]
    heading("Training, µs per seed and step", "Usual", "Ten times")
    for algorithm, name, pair in cases:
        row(f"`{algorithm}`, {name}", *(step_microseconds(algorithm, *each) for each in pair))


def trained(settings: dict[str, Any], seeds: list[int], **checkpoints: dict[int, bytes]) -> list[Any]:
    outcomes = run_cohort(CohortJob(settings, seeds, **checkpoints), lambda points: None, debug=True)
    assert all(outcome.evaluation for outcome in outcomes)
    return outcomes


def runs(folder: Path) -> None:
    def variant(algorithm: dict[str, Any], policy: dict[str, Any], episodes: int = 1) -> dict[str, Any]:
        evaluation = {"episodes": episodes, "validations": 1, "validation_episodes": 1}
        return {"env": "FiveInputs-v0", "algorithm": algorithm, "policy": policy, "evaluation": evaluation}

    ppo, mlp = {"name": "ppo", "env_steps": 8192}, {"name": "mlp"}
    teacher = trained(variant(ppo, mlp), [0])[0].training.checkpoint
    copies = dict.fromkeys(SEEDS, teacher)
    distill = {"name": "distill", "teacher": "teacher", "env_steps": 0, "labelled_states": 1024}
    in_rounds = [
        variant(distill | {"rounds": 3, "round_updates": 100}, {"name": "tsk", "rules": rules})
        for rules in (4, 40)
    ]
    offline = [
        variant(distill | {"offline_epochs": 20}, {"name": "tsk_grid", "memberships": sets})
        for sets in (3, 5)
    ]
    tests = [variant(ppo, mlp, episodes) for episodes in (32, 320)]

    heading("In a sweep, s", "Usual", "Ten times")
    for name, pair, seeds, checkpoints in (
        ("Distilling one seed in 3 short rounds, 4 and 40 rules", in_rounds, [0], {"teachers": copies}),
        ("Distilling one seed for 20 short epochs, 243 and 3,125 rules", offline, [0], {"teachers": copies}),
        ("Testing ten seeds, 32 and 320 episodes", tests, SEEDS, {"trained": copies}),
    ):
        row(name, *(seconds(trained, settings, seeds, **checkpoints) for settings in pair))
    row("Proposing a search's trials, 32 and 320", *(seconds(propose_all, trials) for trials in (32, 320)))


def propose_all(count: int) -> None:
    """The space of a shipped search, with random scores."""
    shipped = make_plan("ppo_anfis_search").variants[0].search
    search, trials, rng = shipped.model_copy(update={"trials": count}), [], np.random.default_rng(0)
    while batch := propose(search, trials):
        trials += [
            SearchTrial(number=each.number, values=each.values, status="finished", score=rng.random())
            for each in batch
        ]


def record(folder: Path) -> None:
    stores = [Store(folder / f"store{count}") for count in (50, 500)]
    plans = [made_up.made_up_plan(count) for count in (50, 500)]
    heading("From Python, s", "50 runs", "500 runs")
    row("Storing in MLflow", *map(made_up.write, stores, plans))
    plan = partial(fuzzy_rllib.plan, "quickstart", store=folder / "none")
    row("`plan`", *(seconds(plan, [f"seeds={seeds}"]) for seeds in (10, 100)))
    report = partial(fuzzy_rllib.write_report, out=folder / "report.html")
    for name, read in {
        "results": fuzzy_rllib.results,
        "compare": fuzzy_rllib.compare,
        "report": report,
    }.items():
        row(f"`{name}`", *(seconds(read, plans[0].name, store=store.folder) for store in stores))


def bundles(folder: Path) -> None:
    sweep, store = folder / "grids.yaml", Store(folder / "grids")
    sweep.write_text(
        "name: grids\nenv: FiveInputs-v0\nseeds: 1\nalgorithm: {name: ppo, env_steps: 8192}\n"
        "evaluation: {validations: 1, validation_episodes: 2}\n"
        "variants: {usual: {policy: tsk_grid}, large: {policy: {name: tsk_grid, memberships: 5}}}\n"
    )
    plan = make_plan(sweep)
    with store.writing(plan) as writer:
        for variant in plan.variants:
            writer.start(variant, [0])
            writer.finish(variant, *trained(variant.settings, [0]))

    features: dict[str, Callable[[Path], object]] = {
        "`pull`": lambda bundle: fuzzy_rllib.pull("grids", bundle, variant=bundle.name, store=store.folder),
        "`evaluate`": fuzzy_rllib.evaluate,
        "`explain` of one observation": partial(fuzzy_rllib.explain, obs=[0.01] * 5),
        "`explain` of an episode": partial(fuzzy_rllib.explain, episode=0),
        "`explain` of the policy": fuzzy_rllib.explain,
        "`prune` to 16 rules, on 4 episodes": lambda bundle: fuzzy_rllib.prune(
            bundle, f"{bundle}-pruned", rules=16, episodes=4
        ),
    }
    heading("From Python, s", "243 rules", "3,125 rules")
    for name, use in features.items():
        row(name, *(seconds(use, folder / variant.name) for variant in plan.variants))


def commands(folder: Path) -> None:
    def command(words: str) -> None:
        subprocess.run(
            [sys.executable, "-m", "fuzzy_rllib", *words.split()], cwd=folder, capture_output=True, check=True
        )
        with suppress(ChildProcessError):
            while True:
                os.wait()

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # or Ray's orphans would take their times with them
    heading("`fuzzy-rllib ...`", "Processor, s", "Wall, s")
    for words, remark in (
        ("run quickstart --store store", ", on an empty store"),
        ("run quickstart --store store", ", with nothing left to do"),
        ("plan quickstart --store store", ""),
        ("results quickstart --store store", ""),
        ("compare quickstart --store store", ""),
        ("report quickstart --out report.html --store store", ""),
        ("pull quickstart --out policy --store store", ""),
        ("evaluate policy", ""),
        ("explain policy", ""),
        ("prune policy --out pruned --max-loss 5%", ""),
        ("--help", ""),
    ):
        started = time.perf_counter()
        processor = seconds(command, words)
        row(f"`{words.removesuffix(' --store store')}`{remark}", processor, time.perf_counter() - started)


def main() -> None:
    parts = {part.__name__: part for part in (training, runs, record, bundles, commands)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", action="append", choices=parts, metavar="PART")
    chosen = parser.parse_args().only or parts
    for module in ("torch._dynamo", *(f"fuzzy_rllib.{name}" for name in _LOADED_ON_FIRST_USE)):
        import_module(module)
    with TemporaryDirectory() as folder, rllib_in_this_process():
        for name in chosen:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
