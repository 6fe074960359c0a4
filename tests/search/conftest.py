import pytest

from fuzzy_rllib.search.records import Search


@pytest.fixture(scope="session")
def search_of():
    def search(**changes):
        defaults = {
            "identity": "test",
            "trials": 12,
            "batch": 4,
            "seeds": [100, 101],
            "sampler_seed": 0,
            "space": {"x": {"range": [0, 1]}},
            "rungs": [0.5],
            "metric": "return",
            "direction": "max",
            "condition": "default",
            "score": "checkpoint",
            "fewest_rules": False,
            "tolerance": 0,
            "base": {},
            "while_tuning": {},
        }
        return Search.model_validate(defaults | changes)

    return search
