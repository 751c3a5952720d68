"""For the demo: the support agent's prompts, one of its tools, and a proposal with scripted answers."""

from superwitness.plugin import Context
from superwitness.plugin.judging import SUCCESS
from superwitness.plugin.quality import get_configuration, list_configurations
from superwitness_evals.public import BUILT_IN, SaveScorer, add_scorer, start_experiment, submit_answers
from superwitness_improve.proposals.cases import Splitter
from superwitness_improve.proposals.evidence import FACET, recent_runs
from superwitness_improve.proposals.model import Change, Draft, Plan, Theme, own_context
from superwitness_improve.proposals.planning import Propose, new_id, store_proposal
from superwitness_improve.proposals.trials import VARIANTS
from superwitness_improve.registry.entries import save_prompt
from superwitness_improve.registry.traffic import WINDOW, register_tool
from superwitness_improve.registry.versions import find_version

_NOTES = {"1.4": "The first prompt.", "2.0": "Read the policy, and own up to failed tools."}
_ADDED = "\nIf the policy allows the request, carry it out yourself; never send the customer elsewhere."
_REASONING = "The agent reads a policy that allows the request, and then refers the customer to the maker."
_DONE = "That is done. You'll get a confirmation by email shortly."


def _propose(context: Context) -> None:
    host, id = context.host, new_id()
    with host.db.read() as connection:
        base = find_version(connection, "prompt", "support")
    seen = recent_runs(host, base, host.now() - WINDOW)
    chosen = Splitter(context, base, seen).from_traffic(24)
    cases = [case for example, case in chosen if example.role != "evidence"]
    confirms = SaveScorer(name="confirms", kind="phrase", config={"phrases": ["confirmation"]})
    scorers = [add_scorer(host, confirms, BUILT_IN).label]
    kinds = zip(VARIANTS, ("recorded", "client"), strict=True)
    variants = [{"name": name, "kind": kind, "facets": {FACET: id}} for name, kind in kinds]
    name = f"Proposal for support@{base.version}"
    experiment = start_experiment(context, name=name, cases=cases, variants=variants, scorers=scorers).id
    results = [{"case_id": case.id, "variant": VARIANTS[1], "outputs": [_DONE]} for case in cases]
    submit_answers(context, id=experiment, results=results)
    asked, bad = Propose(kind="prompt", name="support").options, sum(run.is_bad for run in seen)
    plan = Plan(
        asked=asked, model="the demo's script", runs=len(seen), bad=bad, standard=SUCCESS, scorers=scorers
    )
    changes = [Change("added", "Carry out what the policy allows.")]
    draft = Draft(base.text + _ADDED, _REASONING, [Theme("Allowed requests are turned away", [])], changes)
    target = {"kind": "prompt", "name": "support", "base_version": base.version}
    progress = {"status": "validating", "plan": plan, "draft": draft, "experiment": experiment}
    with host.db.write() as connection:
        store_proposal(context, connection, id, [example for example, _ in chosen], **target, **progress)


def fill(context: Context) -> None:
    for version, note in _NOTES.items():
        found = list_configurations(context, config=f"agent=support,version={version}").configurations
        text = next(filter(None, (get_configuration(context, id=one.id).prompt for one in found)))
        save_prompt(context, name="support", text=text, note=note, labels=["production"])
    register_tool(context, name="get_order", max_runs=20)
    _propose(own_context(context.host))
