from superwitness.plugin import Context, Host
from superwitness.plugin.access import OWNER
from superwitness_evals.demo import fill
from superwitness_evals.public import list_gates


def test_demo_has_a_failed_and_a_passed_gate_with_no_server_and_no_model(tmp_path):
    with Host({"SW_HOME": str(tmp_path), "SW_PLUGINS": "embedded,otlp,providers,evals"}) as host:
        host.migrate()
        fill(context := Context(host, OWNER))
        passed, failed = list_gates(context).gates
    assert (passed.outcome, failed.outcome) == ("passed", "failed")
    assert "The candidate is worse" in failed.checks[-1].detail
