"""The last step of `run`: its winner becomes the champion in the MLflow Model Registry."""

from typing import TYPE_CHECKING, NamedTuple

from fuzzy_rllib.answers.winner import NoWinner, pick_winner
from fuzzy_rllib.deploy.recording import ExportError
from fuzzy_rllib.errors import InputError

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


class Registration(NamedTuple):
    address: str | None = None
    warning: str | None = None


def register_winner(sweep: "StoredSweep") -> Registration:
    """A winner that cannot be registered is a warning: the sweep's results stand without it."""
    from fuzzy_rllib.tracking.registry import register

    try:
        return Registration(address=register(sweep, pick_winner(sweep)))
    except NoWinner:
        return Registration()
    except (InputError, ExportError) as error:
        return Registration(warning=f"The winner was not registered. {error}")
