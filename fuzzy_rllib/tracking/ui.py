"""MLflow's UI on a store folder: on loopback, in this one process, with no job runner."""

from collections.abc import Callable

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.server import hosting
from fuzzy_rllib.tracking.store import Store


def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` gets the address of the latest sweep, once the port is listening."""
    if store.folder is None:
        raise InputError(f"{store} is a tracking server and has its own UI: open that address in a browser.")
    with hosting.listen("127.0.0.1", port) as listener:
        store.follow_move()
        page = _latest_sweep_page(store)
        hosting.prepare(store.uri, (store.folder / layout.ARTIFACTS).as_uri())
        from mlflow.server.fastapi_app import app

        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{page}")
        hosting.serve(hosting.configure(app), listener)


def _latest_sweep_page(store: Store) -> str:
    is_sweep = f"tags.`{layout.FORMAT}` = '{layout.FORMAT_VERSION}'"
    newest = ["creation_time DESC"]
    for latest in store.client.search_experiments(max_results=1, filter_string=is_sweep, order_by=newest):
        return layout.ui_page(latest.experiment_id, with_scores=layout.SCORES_VIEW in latest.tags)
    return ""
