import re

import pytest

from superwitness.errors import SettingsError, SuperWitnessError
from superwitness.host import Host
from tests.support.commands import run_cli
from tests.support.fleet import secret_file

URL = "https://product.test"


def start(settings):
    with Host(settings) as host:
        return host.authenticators


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"SW_HUB_URL": URL}, "HUB_CLIENT_ID HUB_CLIENT_SECRET_FILE PUBLIC_URL"),
        ({"SW_SUPERPIPELINE_URL": URL}, "HUB_URL HUB_CLIENT_ID HUB_CLIENT_SECRET_FILE PUBLIC_URL"),
        ({"SW_ORG_PLANE_URL": URL, "SW_PUBLIC_URL": URL}, "ORG_PLANE_ISSUER"),
        ({"SW_ORG_PLANE_ISSUER": f"{URL}/"}, "ORG_PLANE_ISSUER"),
        (
            {"SW_ORG_PLANE_ISSUER": URL, "SW_ORG_PLANE_URL": URL, "SW_ALLOWED_PRINCIPALS": "prn_a"},
            "ORG_PLANE_JWKS_URL ORG_PLANE_SERVICE_CREDENTIAL_FILE "
            "APP_CLIENT_ID SESSION_SECRET_FILE PUBLIC_URL",
        ),
        ({"SW_HUB_AUDIENCE": "http://hub.test"}, "HUB_AUDIENCE"),
    ],
)
def test_every_missing_setting_is_named_at_once(tmp_path, settings, named):
    with pytest.raises(SettingsError) as error:
        start({"SW_HOME": str(tmp_path)} | settings)
    assert re.findall(r"^SW_(\w+):", str(error.value), re.MULTILINE) == named.split()


def test_sign_in_needs_https(fleet):
    with pytest.raises(SettingsError, match="SW_PUBLIC_URL: must be https"):
        start(fleet.settings | {"SW_PUBLIC_URL": "http://witness.test"})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("SW_ORG_PLANE_SERVICE_CREDENTIAL_FILE", "hush", "one line, svc_"),
        ("SW_ORG_PLANE_SERVICE_CREDENTIAL_FILE", " ", "is empty"),
        ("SW_SESSION_SECRET_FILE", "hush", "at least 32 bytes"),
    ],
)
def test_a_bad_secret_is_named_and_not_quoted(fleet, tmp_path, name, text, cause):
    with pytest.raises(SuperWitnessError, match=f"{name}.*{cause}") as error:
        start(fleet.settings | {name: secret_file(tmp_path / "file", text)})
    assert "hush" not in str(error.value)


def test_a_secret_that_others_can_read_stops_the_server(fleet, tmp_path):
    path = tmp_path / "open"
    secret_file(path, "x" * 32)
    path.chmod(0o640)
    done = run_cli(
        fleet.settings | {"SW_SESSION_SECRET_FILE": str(path), "SW_LISTEN": "127.0.0.1:0"}, "serve"
    )
    assert (done.returncode, "chmod 600" in done.stderr) == (1, True)


def test_commands_that_call_no_product_need_none_of_the_rest(tmp_path):
    done = run_cli({"SW_HOME": str(tmp_path), "SW_HUB_URL": URL, "SW_SUPERPIPELINE_URL": URL}, "migrate")
    assert done.returncode == 0, done.stderr
