"""A command does a job itself, beside a server that may want the same one."""

import threading
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace

import pytest

from superwitness.plugin import Host, Job, hookimpl
from superwitness.testing.servers import eventually


@pytest.fixture
def command(store):
    """Gives a host like a command's, with a job enqueued under the key `k`."""

    def open_host(job):
        plugins = {"work": SimpleNamespace(register_job=hookimpl(lambda: job))}
        host = stack.enter_context(Host(store | {"SW_PLUGINS": "chatlog"}, extra_plugins=plugins))
        host.migrate()
        with host.db.write() as connection:
            host.jobs.enqueue(connection, job.kind, "payload", key="k")
        return host

    with ExitStack() as stack:
        yield open_host


def test_a_job_is_held_for_as_long_as_a_command_does_it_and_is_done_once(command, monkeypatch):
    monkeypatch.setattr("superwitness.jobs.LEASE", timedelta(seconds=2))
    calls, finish = [], threading.Event()

    def work(_host, payload):
        calls.append(payload)
        assert len(calls) == 1 and finish.wait(60)

    job = Job("work", work)
    first, second = command(job), command(job)
    working = threading.Thread(target=first.jobs.hurry, args=(job, "k"))
    working.start()
    try:
        eventually(lambda: calls)
        first_lease_ends = first.now() + timedelta(seconds=2)
        eventually(lambda: first.now() > first_lease_ends)
        second.jobs.hurry(job, "k")
    finally:
        finish.set()
        working.join()
    second.jobs.hurry(job, "k")
    assert calls == ["payload"]


def test_an_interrupted_command_leaves_its_job_free(command):
    calls = []

    def work(_host, payload):
        calls.append(payload)
        if len(calls) == 1:
            raise KeyboardInterrupt

    host = command(job := Job("work", work))
    with pytest.raises(KeyboardInterrupt):
        host.jobs.hurry(job, "k")
    host.jobs.hurry(job, "k")
    assert len(calls) == 2
