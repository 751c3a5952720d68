from types import SimpleNamespace

import pytest

from superwitness.plugin import Host, Job, PluginError, hookimpl


def test_a_job_cannot_take_the_place_of_another(tmp_path):
    plugins = {
        name: SimpleNamespace(register_job=hookimpl(lambda: Job("sweep", print))) for name in ("one", "two")
    }
    host = Host({"SW_HOME": str(tmp_path), "SW_PLUGINS": "chatlog"}, extra_plugins=plugins)
    with host, pytest.raises(PluginError, match="two repeats the job sweep"):
        host.start()
