from tests.support.browser import browse, chromium  # noqa: F401
from tests.support.lab import lab, model_server, models, name  # noqa: F401
