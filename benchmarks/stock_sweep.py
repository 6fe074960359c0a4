"""A sweep file's PPO variants as stock Tune and RLlib would run them. `sweep.py` starts and times this.

    python benchmarks/stock_sweep.py SWEEP SEEDS CPUS [TRACKING_URI]

It prints the seconds from Tune's first step to the end of the last trial. It validates and tests nothing,
and compares the last returns of training, so it does less than `fuzzy-rllib run`.
"""

import sys
import time
from collections import defaultdict
from typing import Any

import ray
from ray import tune
from scipy.stats import wilcoxon
from trainers import stock_config

from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.sweep.variant import VariantSettings


class Stopwatch(tune.Callback):
    first = last = 0.0

    def on_step_begin(self, **_: Any) -> None:
        self.first = self.first or time.perf_counter()

    def on_trial_complete(self, **_: Any) -> None:
        self.last = time.perf_counter()


def main(sweep: str, seeds: str, cpus: str, tracking_uri: str | None = None) -> None:
    variants = [VariantSettings.model_validate(variant.settings) for variant in make_plan(sweep).variants]
    configs = [stock_config(settings).to_dict() for settings in variants]
    differing = {
        key: tune.sample_from(lambda config, key=key: configs[config["variant"]][key])
        for key in ("lr", "_rl_module_spec")
    }
    grid = {"variant": tune.grid_search(range(len(variants))), "seed": tune.grid_search(range(int(seeds)))}
    callbacks: list[Any] = [Stopwatch()]
    if tracking_uri:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callbacks.insert(0, MLflowLoggerCallback(tracking_uri, experiment_name="stock"))

    ray.init(address="local", num_cpus=int(cpus), include_dashboard=False, object_store_memory=100_000_000)
    stop = {"num_env_steps_sampled_lifetime": variants[0].algorithm.total_env_steps()}
    results = tune.Tuner(
        "PPO",
        param_space=configs[0] | differing | grid,
        run_config=tune.RunConfig(stop=stop, callbacks=callbacks, verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]

    returns = defaultdict(list)
    for result in sorted(results, key=lambda result: result.config["seed"]):
        returns[result.config["variant"]].append(result.metrics["env_runners"]["episode_return_mean"])
    baseline = returns.pop(len(variants) - 1)
    for variant, own in returns.items():
        print(variant, own, wilcoxon(own, baseline, zero_method="zsplit").pvalue, file=sys.stderr)
    print(callbacks[-1].last - callbacks[-1].first)


if __name__ == "__main__":
    main(*sys.argv[1:])
