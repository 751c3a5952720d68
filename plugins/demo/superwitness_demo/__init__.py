"""`superwitness demo`: a made-up fleet of agents, to try the product on."""

import sys
import tempfile
import threading

from superwitness.plugin import Client, Command, Host, Manifest, command, hookimpl
from superwitness_demo import specs

manifest = Manifest(hookspecs=specs)

BANNER = "Demo: every run and verdict here is synthetic, and all of it is deleted when the server stops."


@command("demo")
def demo(client: Client) -> None:
    """Serve a throwaway store that holds a synthetic fleet of agents. Your own store is not touched."""
    from superwitness.plugin.commands import Handover, run_server
    from superwitness_demo.fleet import fill_store, keep_working

    # No other setting carries over, so that nothing made up can reach a real database, engine or sink.
    kept = {name: client.host.environ.get(name, "") for name in ("SW_LISTEN", "SW_PUBLIC_URL")}
    with (
        tempfile.TemporaryDirectory(prefix="superwitness-demo-") as home,
        Host(kept | {"SW_HOME": home, "SW_BANNER": BANNER, "SW_WORKERS": "0"}) as host,
    ):
        print("Making up a fleet of agents…", file=sys.stderr, flush=True)
        host.shared(Handover).prints_secrets = True  # They open only this throwaway store.
        host.migrate()
        fill_store(host)
        stopping = threading.Event()
        worker = threading.Thread(target=keep_working, args=(host, stopping))
        worker.start()
        try:
            run_server(host)
        finally:
            stopping.set()
            worker.join()


@hookimpl
def register_command() -> Command:
    return demo
