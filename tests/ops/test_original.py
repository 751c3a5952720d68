"""The Go server's settings and commands still work as its users wrote them."""

import json

from superwitness.host import Host
from tests.support.commands import run_cli

SETTINGS = """
    LISTEN PUBLIC_URL DATABASE_URL MIGRATE_DATABASE_URL SUPERPIPELINE_URL HUB_URL TRACES_URL LOGS_URL
    HUB_CLIENT_ID HUB_CLIENT_SECRET_FILE ORG_PLANE_ISSUER ORG_PLANE_JWKS_URL ORG_PLANE_URL
    ORG_PLANE_SERVICE_CREDENTIAL_FILE TRACES_TOKEN_FILE LOGS_TOKEN_FILE RUN_SOURCES ALLOWED_PRINCIPALS
    APP_CLIENT_ID SESSION_SECRET_FILE TRUSTED_PROXIES SOURCE_TIMEOUT OTLP_ENDPOINT FAKE_SOURCES
    HUB_AUDIENCE SUPERPIPELINE_AUDIENCE
"""


def test_every_setting_is_read():
    with Host({"SW_FAKE_SOURCES": "t"}) as host:
        groups = [type(host.settings), *(plugin.manifest.settings for plugin in host.plugins.all.values())]
        assert host.plugins.all["fake"].off is None
    assert set(SETTINGS.lower().split()) <= {name for group in groups for name in group.model_fields}


def test_commands_take_one_dash_and_exit_as_they_did(tmp_path):
    settings = {"SW_HOME": str(tmp_path)}
    assert len({run_cli(settings, word).stdout for word in ("version", "--version", "-version")}) == 1
    (body := tmp_path / "body.md").write_text("Is it good?")
    flags = {"id": "q", "version": 1, "name": "Q", "scale": json.dumps({"kind": "score"}), "body-file": body}
    words = [
        "rubric-add",
        "-created-by=prn_ada",
        *(word for name, value in flags.items() for word in (f"-{name}", value)),
    ]
    assert run_cli(settings, *words).stdout == "rubric:q@1 recorded\n"
    assert run_cli(settings, *words).returncode == 1
    assert run_cli(settings, *words[:4]).returncode == 2
    assert run_cli(settings | {"SW_SOURCE_TIMEOUT": "soon"}, "serve").returncode == 2
