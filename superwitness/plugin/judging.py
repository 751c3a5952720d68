"""The public API for plugins that write verdicts, read them or are sent them."""

from superwitness.verdicts.history import IS_CURRENT as IS_CURRENT
from superwitness.verdicts.history import WITH_REASONS as WITH_REASONS
from superwitness.verdicts.history import Verdict as Verdict
from superwitness.verdicts.ledger import Ledger as Ledger
from superwitness.verdicts.ledger import NewVerdict as NewVerdict
from superwitness.verdicts.ledger import judge_kind_of as judge_kind_of
from superwitness.verdicts.ledger import open_ledger as open_ledger
from superwitness.verdicts.recording import Standard as Standard
from superwitness.verdicts.recording import record_verdict as record_verdict
from superwitness.verdicts.rubrics import SUCCESS as SUCCESS
from superwitness.verdicts.rubrics import CreateRubric as CreateRubric
from superwitness.verdicts.rubrics import Rubric as Rubric
from superwitness.verdicts.rubrics import add_rubric as add_rubric
from superwitness.verdicts.rubrics import create_rubric as create_rubric
from superwitness.verdicts.rubrics import find_rubric as find_rubric
from superwitness.verdicts.rubrics import rubric_of as rubric_of
from superwitness.verdicts.sinks import VerdictSink as VerdictSink
from superwitness.verdicts.subjects import check_may_judge as check_may_judge
from superwitness.verdicts.tables import SCORER as SCORER
from superwitness.verdicts.tables import verdict_outbox as verdict_outbox
from superwitness.verdicts.tables import verdict_reasons as verdict_reasons
from superwitness.verdicts.tables import verdicts as verdicts
