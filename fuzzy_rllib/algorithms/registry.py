"""The algorithms that a sweep file can name."""

from fuzzy_rllib.algorithms.base import AlgorithmSettings, NoTrainingSettings
from fuzzy_rllib.algorithms.distill.settings import DistillSettings
from fuzzy_rllib.algorithms.dqn.settings import DQNSettings
from fuzzy_rllib.algorithms.evolution.settings import EvolutionSettings
from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.algorithms.ppo.settings import PPOSettings

ALGORITHMS: dict[str, type[AlgorithmSettings]] = {
    "ppo": PPOSettings,
    "dqn": DQNSettings,
    "distill": DistillSettings,
    "evolution": EvolutionSettings,
    "fuzzy_q": FuzzyQSettings,
    "none": NoTrainingSettings,
}
