import re
from html import unescape

from django.utils.html import strip_tags

ROOT = "/admin/django_async_background/"
JOBS = f"{ROOT}jobs/"
ACT = f"{JOBS}act/"
SCHEDULES = f"{ROOT}schedules/"
EDIT = f"{SCHEDULES}edit/"
WORKERS = f"{ROOT}workers/"
PAGES = [ROOT, f"{ROOT}?period=day", JOBS, f"{JOBS}?state=failed", SCHEDULES, WORKERS]


def text(response):
    return " ".join(unescape(strip_tags(response.text.replace("<", " <"))).split())


def listed(response):
    return [job.id for job in response.context["jobs"]]


def confirm(client, question):
    """Submit a confirmation page as a browser would."""
    form = question.text.partition("dab-dialog")[2]
    data = {}
    for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form):
        data.setdefault(name, []).append(unescape(value))
    return client.post(question.wsgi_request.get_full_path(), data, follow=True)
