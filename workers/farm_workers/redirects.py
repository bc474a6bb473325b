"""Keeps urllib from following redirects."""

import urllib.request
from typing import Any


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect is raised as an `HTTPError`.

    Following it would send keys and prompts to a server that the user did not name. It would also turn a POST
    into a GET, whose success would look like a delivery.
    """

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None
