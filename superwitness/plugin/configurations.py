"""The public API for plugins that pick runs by configuration, or look at their prompts and tools."""

from superwitness.configurations.catalogue import configuration_facets as configuration_facets
from superwitness.configurations.catalogue import configuration_texts as configuration_texts
from superwitness.configurations.differences import unified_diff as unified_diff
from superwitness.configurations.selectors import Selector as Selector
from superwitness.configurations.selectors import format_selector as format_selector
