"""The commands of the team server: `server`, `account` and `share`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fuzzy_rllib.cli.answers import NameArgument
from fuzzy_rllib.cli.options import TrackingUriOption

app = typer.Typer()
account = typer.Typer(help="Manage the team server's accounts.", no_args_is_help=True)
app.add_typer(account, name="account")

UserArgument = Annotated[str, typer.Argument(metavar="USER", help="An account's name.")]


@app.command()
def server(
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where it keeps everything.")] = Path(
        "fuzzy-server"
    ),
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 serves the network.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 5000,
    certificate: Annotated[
        Path | None, typer.Option(metavar="PEM", exists=True, dir_okay=False, help="Serve HTTPS with it.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="PEM", exists=True, dir_okay=False, help="The certificate's key.")
    ] = None,
) -> None:
    """Serve a team's MLflow record on PostgreSQL, behind a login, until Ctrl-C.

    The first start asks for the password of `admin`, or takes it from MLFLOW_AUTH_ADMIN_PASSWORD. To use a
    database that you already have, put its URL in FUZZY_RLLIB_DATABASE_URL.
    """
    from fuzzy_rllib.tracking.server.serving import serve

    serve(
        data,
        host,
        port,
        certificate=certificate,
        key=key,
        ask_password=(lambda: _new_password("admin")) if sys.stdin.isatty() else None,
        announce=lambda address: print(f"Serving {address}  (Ctrl-C stops it)", flush=True),
    )


@account.command()
def add(user: UserArgument, tracking_uri: TrackingUriOption = None) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    from fuzzy_rllib.tracking.server.accounts import Accounts

    Accounts(tracking_uri).add(user, _new_password(user))
    print(f"Added {user}.")


@account.command()
def password(user: UserArgument, tracking_uri: TrackingUriOption = None) -> None:
    """Change your own password, or as admin anyone's."""
    from fuzzy_rllib.tracking.server.accounts import Accounts

    Accounts(tracking_uri).set_password(user, _new_password(user))
    print(f"Changed the password of {user}.")


@account.command()
def remove(user: UserArgument, tracking_uri: TrackingUriOption = None) -> None:
    """Remove an account. Its sweeps stay."""
    from fuzzy_rllib.tracking.server.accounts import Accounts

    Accounts(tracking_uri).remove(user)
    print(f"Removed {user}.")


@account.command("list")
def list_accounts(tracking_uri: TrackingUriOption = None) -> None:
    """List the accounts."""
    from fuzzy_rllib.answers.tables import printable
    from fuzzy_rllib.tracking.server.accounts import Accounts

    print(*map(printable, Accounts(tracking_uri).names()), sep="\n")


@app.command()
def share(
    name: NameArgument,
    user: UserArgument,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the rights away again.")] = False,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Let a teammate run and manage a sweep of yours. Everyone can already read it."""
    from fuzzy_rllib.tracking.server.accounts import Accounts

    Accounts(tracking_uri).share(name, user, revoke)
    print(f"{user} may {'now only read' if revoke else 'now run'} {name}.")


def _new_password(user: str) -> str:
    """Never an argument, which anyone on the machine could read."""
    if sys.stdin.isatty():
        return typer.prompt(f"New password for {user}", hide_input=True, confirmation_prompt=True, err=True)
    return sys.stdin.readline().rstrip("\r\n")
