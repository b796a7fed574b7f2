"""What every page needs: permissions, URLs and responses."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext as _

APP = "django_async_background"
COUNT_CAP = 100_000
WORKER_TIMEOUT = 0.03  # seconds that a page waits for the workers to answer
# Seconds that a request spends on a search or a count: the first request, and each one that shows progress.
SHORT_STAGE = 0.015
LONG_STAGE = 0.5


def can_manage(request: HttpRequest) -> bool:
    return _has(request.user, "manage_job")


def can_view(request: HttpRequest) -> bool:
    """Whether the request's user may see the queue. A project without authentication has no user."""
    return hasattr(request, "user") and (_has(request.user, "view_job") or can_manage(request))


def _has(user: Any, permission: str) -> bool:
    return bool(user.has_perm(f"{APP}.{permission}"))


def is_refresh(request: HttpRequest) -> bool:
    """Whether the page's script has sent the request, to update a page that is open."""
    return "X-Background-Refresh" in request.headers


def link(request: HttpRequest, page: str, /, *args: str, **query: object) -> str:
    """The URL of a page on the request's admin site. Empty query values are left out."""
    address = reverse(f"admin:{APP}_{page}", args=args, current_app=request.current_app)
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{address}?{urlencode(given)}" if given else address


def go_to(request: HttpRequest, page: str, /, *args: str, **query: object) -> HttpResponseRedirect:
    return HttpResponseRedirect(link(request, page, *args, **query))


def repeat_after_login(request: HttpRequest, address: str) -> HttpResponseRedirect:
    """Answer a GET of an action's URL. The login page sends the user there if the login had expired."""
    messages.warning(request, _("Nothing was changed. If your login had expired, repeat the action now."))
    return HttpResponseRedirect(address)


def render(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, f"{APP}/{template}.html", context, status=status)


def problem(request: HttpRequest, title: str, detail: str, *, status: int = 400) -> TemplateResponse:
    return render(request, "problem", status=status, title=title, detail=detail)
