"""Schemathesis over the server's own OpenAPI document, which lists every plugin's operations, and AgentX's.

`SCHEMATHESIS_EXAMPLES=100` makes a longer search.
"""

import os

import hypothesis
import numpy  # noqa: F401  Hypothesis looks into it, and would find it half imported by the server.
import pytest
import requests
import schemathesis
from hypothesis import strategies as st

from tests.support.surface import destroys, filled_server, openapi_of, path_values

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 3))


def _cases(operation):
    """Valid and invalid requests, the same ones each time."""
    cases = []

    @hypothesis.settings(
        max_examples=EXAMPLES,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
    )
    def collect(case):
        (case.query or {}).pop("wait_s", None)  # The server would wait as long as it is asked to.
        cases.append(case)

    collect()
    return cases


@pytest.fixture(scope="module")
def generated():
    """Generating costs more than sending, so the second database is sent the first one's cases."""
    return {}


def _aimed(case, known, in_path):
    """The case, pointed at things that exist, since made-up names alone would stop at 404."""
    parts = {name: getattr(case, name) for name in ("query", "body")}
    for name, part in parts.items():
        if isinstance(part, dict):
            parts[name] = part | {key: known[key] for key in part.keys() & known.keys()}
    return case.operation.Case(path_parameters=in_path, media_type=case.media_type, **parts)


@pytest.mark.timeout(100 * EXAMPLES)
@pytest.mark.filterwarnings("ignore:Do not use the `random` module")
def test_no_request_gets_a_500(store, generated):
    failures, statuses = {}, set()
    with filled_server(store) as server, requests.Session() as session:
        schema = schemathesis.openapi.from_dict(openapi_of(server))
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) > len(server.host.operations)
        headers = {"Authorization": f"Bearer {server.key}"}
        for operation in sorted(operations, key=lambda one: destroys(one.method, one.path)):
            if operation.label not in generated:
                generated[operation.label] = _cases(operation)
            cases, in_path = generated[operation.label], path_values(server, operation.path)
            # Aimed, a DELETE would revoke the test's own key.
            aimed = [] if "keys" in operation.path else [_aimed(c, server.known, in_path) for c in cases]
            for case in (*cases, *aimed):
                status = case.call(
                    base_url=server.url, session=session, headers=headers, allow_redirects=False, timeout=120
                ).status_code
                statuses.add(status)
                if status == 500:
                    failures[operation.label] = case.path_parameters, case.query, case.body
    assert {200, 201, 400, 404} <= statuses
    if failures:
        pytest.fail("\n".join(f"{label}: {case!a}" for label, case in failures.items()))
