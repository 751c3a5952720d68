"""Runs the server."""

import gc
import logging
import signal
import socket
import sys
import threading

from superwitness.access.first_start import first_start_banner
from superwitness.accounts.links import owner_link_banner
from superwitness.allocator import tune_allocator
from superwitness.cli.commands import command
from superwitness.client import Client
from superwitness.errors import SuperWitnessError
from superwitness.host import Host
from superwitness.logs import log_json_to
from superwitness.settings import Address
from superwitness.store.migrate import NewerStore

log = logging.getLogger(__name__)

DRAIN_S = 10
MAX_RETRY_S = 30


def _listen(address: Address) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while attempting")[0]  # The rest is a Python tuple.
        raise SuperWitnessError(f"cannot listen on {address}: {cause}; set SW_LISTEN") from error


def _open_store(host: Host) -> bool:
    try:
        host.migrate()
        banner = "".join(filter(None, (first_start_banner(host), owner_link_banner(host))))
    except NewerStore:
        raise
    except Exception as error:
        if not host.db.is_postgres:
            raise SuperWitnessError(f"cannot open {host.db.path}: {error.__cause__ or error}") from error
        log.warning("store.not_migrated: %s", error, exc_info=not isinstance(error, SuperWitnessError))
        return False
    if banner:
        print(banner, file=sys.stderr, flush=True)
    host.start()
    return True


def _keep_trying(host: Host, stopping: threading.Event) -> None:
    wait_s = 1
    try:
        while not stopping.wait(wait_s) and not _open_store(host):
            wait_s = min(MAX_RETRY_S, 2 * wait_s)
    except NewerStore as error:
        log.error("store.refused: %s", error)


def run_server(host: Host) -> None:
    """Serve until SIGINT or SIGTERM. If Postgres is down, store routes answer 503 until it is migrated."""
    import uvicorn

    from superwitness.access.connections import BoundedHeads
    from superwitness.rest.app import create_app

    tune_allocator()
    host.uses_processes = host.settings.workers > 0
    # A plugin that guards access or secrets and cannot run stops the start here.
    _ = host.authenticators, host.redactors, host.trace_engine, host.log_engine, host.metric_engine
    app = create_app(host)
    stopping = threading.Event()
    with _listen(host.settings.listen) as listener:
        bound = Address(host.settings.listen.host, listener.getsockname()[1])
        host.settings = host.settings.model_copy(update={"listen": bound})
        print(f"SuperWitness is at {host.settings.base_url}", file=sys.stderr, flush=True)
        if not _open_store(host):
            threading.Thread(target=_keep_trying, args=(host, stopping), daemon=True).start()
        log.info("server.started", extra={"listen": str(bound)})
        config = uvicorn.Config(
            app,
            http=BoundedHeads,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=DRAIN_S,
        )
        # Uvicorn raises the signal again once it has drained; by then it only needs to return.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: stopping.set())
        gc.freeze()
        uvicorn.Server(config).run([listener])


@command("serve")
def serve(client: Client) -> None:
    """Serve OTLP, REST, MCP and the web app."""
    log_json_to(sys.stdout)
    run_server(client.host)
