import os

import typer

from trimtab.cli.connection import migrated_database
from trimtab.cli.output import AsJson, emit, progress_bar
from trimtab.cli.service import Host, Port, listen, run_server

app = typer.Typer()


@app.command()
def demo(host: Host = "127.0.0.1", port: Port = 8000, as_json: AsJson = False) -> None:
    """Train on 20 US stocks, run a desk for six weeks, leave proposals waiting, and serve it."""
    listener, url = listen(host, port)
    # Its own folder, so that its officer never has a say over real portfolios. The worker process reads this too.
    home = os.environ["TRIMTAB_HOME"] = os.environ.get("TRIMTAB_HOME") or "~/.trimtab-demo"

    from trimtab.cli.demo_desk import set_up
    from trimtab.settings import Settings

    database = migrated_database()
    with progress_bar("Training an agent on 20 US stocks, and running a desk with it") as progress:
        users, proposal_id = set_up(database, Settings(), progress)
    result = {"url": url, "proposal_id": proposal_id, "users": [user.model_dump() for user in users]}
    lines = [
        f"\nTrimtab is serving at {url}",
        f"A proposal is waiting at {url}/proposals/{proposal_id}\n",
        *(f"  {user.name:<13} password {user.password}   API token {user.token}" for user in users),
        "\nSign in as demo-officer to decide on it. Ctrl+C stops the server.",
        f"Other commands find this demo with TRIMTAB_HOME={home}\n",
    ]
    run_server(database, listener, lambda: emit(as_json, result, *lines))
