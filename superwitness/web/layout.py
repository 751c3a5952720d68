"""What surrounds a page: its navigation, its theme, and the panels that plugins add to it."""

import logging
from typing import TYPE_CHECKING, Any, get_args

from markupsafe import Markup

from superwitness.errors import Refusal
from superwitness.web.parts import Group, NavLink, Panel, Place, View
from superwitness.web.settings import WebSettings

if TYPE_CHECKING:
    from collections.abc import Callable

    from superwitness.web.visits import Visit

log = logging.getLogger(__name__)

THEMES = ("iris", "tide", "paper", "graphite")
MODES = ("system", "light", "dark")


class Layout:
    def __init__(self, visit: "Visit", draw: "Callable[[View], Markup]") -> None:
        self._visit = visit
        self._draw = draw

    def _choice(self, cookie: str, choices: tuple[str, ...]) -> str:
        chosen = self._visit.request.cookies.get(cookie, "")
        return chosen if chosen in choices else choices[0]

    @property
    def banner(self) -> str:
        return self._visit.host.plugin_settings(WebSettings).banner

    @property
    def theme(self) -> str:
        return self._choice("sw_theme", THEMES)

    @property
    def mode(self) -> str:
        return self._choice("sw_mode", MODES)

    @property
    def groups(self) -> dict[str, list[NavLink]]:
        links = sorted(self._visit.host.collect("register_navigation", NavLink), key=lambda link: link.order)
        allowed = [link for link in links if self._visit.can(link.grant)]
        return {group: [link for link in allowed if link.group == group] for group in get_args(Group)}

    def is_under(self, path: str) -> bool:
        here = self._visit.page_path
        return here == path or here.startswith(f"{path}/")

    def panels(self, place: Place, subject: Any) -> list[Panel]:
        known = sorted(self._visit.host.collect("register_panel", Panel), key=lambda panel: panel.order)
        return [p for p in known if p.place == place and self._visit.can(p.grant) and p.applies(subject)]

    def show(self, panel: Panel, subject: Any) -> Markup:
        """A panel's failure stays its own."""
        try:
            view = panel.function(self._visit, subject)
            return self._draw(view) if view else Markup()
        except Refusal as refusal:
            cause = refusal.message
        except Exception:
            log.exception("panel.failed", extra={"panel": f"{panel.function.__module__}.{panel.name}"})
            cause = "the server's log has the cause"
        notice = Markup('<p class="notice warn">{} could not be shown: {}.</p>')
        return notice.format(panel.title or panel.name, cause)

    def show_all(self, place: Place, subject: Any) -> Markup:
        return Markup().join(self.show(panel, subject) for panel in self.panels(place, subject))
