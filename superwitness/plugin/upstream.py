"""The public API for plugins that read another product over HTTP."""

from superwitness.upstream import MIB as MIB
from superwitness.upstream import Product as Product
from superwitness.upstream import Reply as Reply
from superwitness.upstream import SecretFile as SecretFile
from superwitness.upstream import ServiceTokens as ServiceTokens
from superwitness.upstream import Upstream as Upstream
