"""What plugins that require this one may use."""

from superwitness_providers.accounts import default_model as default_model
from superwitness_providers.accounts import model_name as model_name
from superwitness_providers.cache import empty_cache as empty_cache
from superwitness_providers.calling import ask as ask
from superwitness_providers.calling import complete as complete
from superwitness_providers.calling import estimate_usd as estimate_usd
from superwitness_providers.embedding import embed as embed
from superwitness_providers.embedding import embedding_model as embedding_model
from superwitness_providers.embedding import embedding_model_name as embedding_model_name
from superwitness_providers.model import ModelError as ModelError
from superwitness_providers.model import Reply as Reply
from superwitness_providers.model import Request as Request
from superwitness_providers.model import SpendingCapReached as SpendingCapReached
from superwitness_providers.model import Tool as Tool
from superwitness_providers.signing import post_signed as post_signed
from superwitness_providers.spending import spending as spending
from superwitness_providers.transport import asked_wait_s as asked_wait_s
from superwitness_providers.vault import seal as seal
from superwitness_providers.vault import unseal as unseal
