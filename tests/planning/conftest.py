import textwrap

import pytest

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.sweep.planning import make_plan

BASE = {
    "name": "name: trial",
    "env": "env: CartPole-v1",
    "seeds": "seeds: 6",
    "algorithm": "algorithm: {name: ppo, env_steps: 4096}",
    "policy": "policy: {name: tsk, rules: 2}",
}


@pytest.fixture
def plan_of(tmp_path):
    """Plans some YAML, followed by whichever lines of a minimal sweep it does not give itself."""

    def plan(text="", *overrides):
        text = textwrap.dedent(text).lstrip("\n")
        rest = [line for key, line in BASE.items() if f"\n{key}:" not in f"\n{text}"]
        path = tmp_path / "sweep.yaml"
        path.write_text("\n".join([text, *rest, ""]), encoding="utf-8")
        return make_plan(path, overrides)

    return plan


@pytest.fixture
def variants_of(plan_of):
    return lambda *arguments: {variant.name: variant for variant in plan_of(*arguments).variants}


@pytest.fixture
def refusal(plan_of):
    def refuse(*arguments):
        with pytest.raises(InputError) as caught:
            plan_of(*arguments)
        assert len(str(caught.value).splitlines()) <= 2
        return str(caught.value)

    return refuse
