import sys
import tarfile
import zipfile

from tests.harness import ROOT

VISIT = """\
import re
from pathlib import Path
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders
from django.test import Client
import django_async_background
from mysite.tasks import double

assert "installed" in Path(django_async_background.__file__).parts
job = django_async_background.wait(double.enqueue(21), timeout=20)
assert job.return_value == 42

client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("admin"))
page = client.get("/admin/django_async_background/", follow=True)
assert page.status_code == 200
assets = re.findall(r'"/static/(django_async_background/[^"?]+)', page.content.decode())
assert {Path(asset).suffix for asset in assets} >= {".css", ".js"}
assert all("installed" in Path(finders.find(asset)).parts for asset in assets)
"""


def build(site, target, source):
    """Hatchling names the file that it has built last."""
    built = site.spawn(sys.executable, "-m", "hatchling", "build", "-t", target, "-d", site.folder, cwd=source)
    assert built.wait() == 0
    return built.output.split()[-1]


def test_a_wheel_built_from_the_sdist_runs_a_job_and_draws_the_dashboard(new_site):
    site = new_site()
    with tarfile.open(build(site, "sdist", ROOT)) as sdist:
        sdist.extractall(site.folder / "sdist", filter="data")
    [source] = (site.folder / "sdist").iterdir()
    with zipfile.ZipFile(build(site, "wheel", source)) as wheel:
        wheel.extractall(site.folder / "installed")
        shipped = set(wheel.namelist())
    files = [path for path in (ROOT / "django_async_background").rglob("*.*") if path.suffix != ".pyc"]
    assert {str(path.relative_to(ROOT)) for path in files} <= shipped

    site.environment["PYTHONPATH"] = str(site.folder / "installed")
    site.start(wait=0)
    site.migrate()
    assert site.shell(VISIT).returncode == 0
