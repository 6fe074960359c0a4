"""From the `env` section of a sweep file to an environment, or to a batch of them."""

import difflib
import importlib
import warnings
from dataclasses import replace

import gymnasium
from gymnasium.envs.registration import EnvSpec

from fuzzy_rllib.envs.array_plant import ArrayBatch, ArrayPlant
from fuzzy_rllib.envs.batch import EnvBatch
from fuzzy_rllib.envs.classic_arrays import ARRAY_FORMS
from fuzzy_rllib.envs.gymnasium_batch import CLASSIC_CONTROL, ClassicControlBatch, GymnasiumBatch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError

# Nothing here renders. Set once, since each change of the filters makes Python repeat all other warnings.
warnings.filterwarnings("ignore", ".*metadata doesn't include `render_modes`", module="gymnasium")


def make_env(env: EnvSettings) -> gymnasium.Env:
    """What `gymnasium.make` gives, less the wrappers that only check how it is called."""
    spec = replace(_find_spec(env.id), order_enforce=False, disable_env_checker=True)
    return gymnasium.make(spec, **env.kwargs)  # type: ignore[arg-type]


def make_batch(env: EnvSettings, copies: int) -> EnvBatch:
    """Independent copies of the environment: as arrays where it allows that, else one by one."""
    first = make_env(env)
    inner, time_limit = first, None
    if type(first) is gymnasium.wrappers.TimeLimit:
        inner, time_limit = first.env, first._max_episode_steps
    if (env.id, type(inner)) in ARRAY_FORMS and env.kwargs.keys() <= {"max_episode_steps"}:
        inner = ARRAY_FORMS[env.id, type(inner)](inner)
    if isinstance(inner, ArrayPlant) and _keeps_array_semantics(type(inner)):
        return ArrayBatch(inner, copies, time_limit)
    batch = ClassicControlBatch if time_limit and type(inner) in CLASSIC_CONTROL else GymnasiumBatch
    return batch([first, *(make_env(env) for _ in range(copies - 1))])


def _keeps_array_semantics(plant: type[ArrayPlant]) -> bool:
    """A subclass with its own `step` or `reset` means them to run."""
    return plant.step is ArrayPlant.step and plant.reset is ArrayPlant.reset


def _find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    known = {registered.lower(): registered for registered in gymnasium.registry}
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7):
        advice = f"Did you mean {known[close[0]]!r}?"
    elif module:
        advice = f"Module {module!r} should call gymnasium.register({name!r}, ...)."
    else:
        advice = f"For your own, write 'my_module:{name}', where my_module registers it."
    raise InputError(f"Unknown environment {name!r}. {advice}")
