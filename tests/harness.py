"""A real project in a temporary folder, whose processes share their queue with the test's own."""

import atexit
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from tests.warm_start import WarmProcess

ROOT = Path(__file__).parent.parent
PATIENCE = 30

MANAGE = """\
import sys
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    execute_from_command_line(sys.argv)
"""


def wait_until(condition, timeout=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    """A port on which nothing listens, and which the system gives to nobody else during this run.

    A bound socket keeps the port. Linux still lets a server listen there, if it sets SO_REUSEADDR.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port


def _new_process(command, **options):
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, **options)


class Running:
    def __init__(self, command, log, launch=_new_process, **options):
        self.log = log
        with log.open("wb") as output:
            self.process = launch(command, stdout=output, **options)
        self.pid = self.process.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, text, times=1):
        def seen():
            ended = self.process.poll() is not None
            found = self.output.count(text) >= times
            assert found or not ended, f"The process ended without saying {text!r}"
            return found

        wait_until(seen)

    def worker_pid(self, number=1, life=1):
        """The pid of the `life`th process to start as this worker, once it has."""
        self.wait_for(f"Worker {number} started", life)
        return int(re.findall(rf"Worker {number} started \(pid (\d+)\)", self.output)[life - 1])

    def send(self, number):
        self.process.send_signal(number)

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """With everything that it started. Returns once they have all ended."""
        if self.process.poll() is None:
            family = [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self.process.wait()
            wait_until(lambda: not any(is_running(each.pid) for each in family))


class Project:
    def __init__(self, folder, settings):
        self.folder = folder
        self.background = {"PATH": str(folder / "queue" / "jobs.sqlite3")}
        self.databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder / "db.sqlite3")}}
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("BACKGROUND_")},
            "DJANGO_SETTINGS_MODULE": "project_settings",
            "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
            "PYTHONUNBUFFERED": "1",
        }
        self.starts_warm = sys.platform == "linux"  # Elsewhere, a fork without an exec is not safe.
        self.warm_environment = dict(self.environment)
        self.started = []
        self.cleanups = ExitStack()
        self._settings = settings
        self._extra = ""
        settings.BASE_DIR = folder
        self.write("manage.py", MANAGE)
        self.configure()

    @property
    def path(self):
        return Path(self.background["PATH"])

    def configure(self, extra="", **background):
        """Keys of BACKGROUND, for this process and the project's; `extra` is more code for the project's settings."""
        self.background.update(background)
        self._settings.BACKGROUND = dict(self.background)
        self._extra += extra + "\n"
        self.write(
            "project_settings.py",
            f"from tests.settings import *\nBASE_DIR = {str(self.folder)!r}\nBACKGROUND = {self.background!r}\n"
            f"DATABASES = {self.databases!r}\nINSTALLED_APPS = ['django_async_background', 'tests.app']\n"
            f"MIDDLEWARE = []\nROOT_URLCONF = 'tests.app.urls'\n{self._extra}",
        )

    def write(self, name, text):
        (self.folder / name).write_text(text)
        # Python trusts cached code whose source has the same size and was written in the same second.
        for cached in self.folder.glob(f"__pycache__/{Path(name).stem}.*"):
            cached.unlink(missing_ok=True)

    def hide_modules(self, *names):
        """The project's processes behave as if these were not installed."""
        self.starts_warm = False
        self.configure(f"import sys; sys.modules.update(dict.fromkeys({names!r}))")

    def prepend_to_manage(self, code):
        """Has each command run this code first, with Django set up."""
        self.write("manage.py", f"import django; django.setup()\n{code}\n{(self.folder / 'manage.py').read_text()}")

    def add_app(self, name, tasks):
        """Installs an app, ahead of the others, with this source as its `tasks` module."""
        (self.folder / name).mkdir()
        self.write(f"{name}/__init__.py", "")
        self.write(f"{name}/tasks.py", tasks)
        self.configure(f"INSTALLED_APPS.insert(0, {name!r})")

    def spawn(self, *command, env=None, **options):
        log = self.folder / f"output-{len(self.started)}.log"
        options = {"cwd": self.folder, "env": self.environment | (env or {}), **options}
        self.started.append(Running([str(part) for part in command], log, **options))
        return self.started[-1]

    def spawn_python(self, *arguments, env=None):
        """A warm start, unless the test has changed the environment, which Python and the libraries read early."""
        if not self.starts_warm or self.environment | (env or {}) != self.warm_environment:
            return self.spawn(sys.executable, *arguments, env=env)
        modules = []
        if any("postgresql" in entry.get("ENGINE", "") for entry in self.databases.values()):
            modules.append("psycopg")
        if not self._extra.strip():  # Code in the settings must run before this import, as it does in a site.
            modules.append("django_async_background")
        return self.spawn(sys.executable, *arguments, launch=WarmProcess, more_modules=modules)

    def start(self, *flags, wait=1, env=None):
        """`runbackground`, once `wait` workers have started."""
        running = self.spawn_python("manage.py", "runbackground", *flags, env=env)
        if wait:
            running.wait_for("  Schedules:", wait)
        return running

    def manage(self, *arguments, env=None):
        """Runs a command to its end."""
        running = self.spawn_python("manage.py", *arguments, env=env)
        running.returncode = running.wait()
        return running

    def manage_json(self, *arguments):
        """What a successful command prints with --json. A slow command's progress, on stderr, is left out."""
        command = [sys.executable, "manage.py", *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command, cwd=self.folder, env=self.environment, timeout=PATIENCE))

    def python(self, code, env=None):
        """Starts a script with Django set up."""
        return self.spawn_python("-c", f"import django; django.setup()\n{code}", env=env)

    def migrate(self):
        assert self.manage("migrate", "--run-syncdb").returncode == 0

    def create_table(self):
        """What `migrate` does for the tests' own app, without the cost of a process."""
        key = "serial" if "postgresql" in self.databases["default"]["ENGINE"] else "integer"
        self.sql(f"CREATE TABLE app_counter (id {key} PRIMARY KEY, value integer NOT NULL)")

    def sql(self, statement):
        """Runs a statement in the default database, and returns its rows."""
        entry = self.databases["default"]
        if "postgresql" in entry["ENGINE"]:
            import psycopg

            address = {"host": entry["HOST"], "port": entry["PORT"], "user": entry["USER"], "dbname": entry["NAME"]}
            connection = psycopg.connect(**address, autocommit=True)
        else:
            connection = sqlite3.connect(entry["NAME"], timeout=PATIENCE, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def events(self, event, **details):
        path = self.folder / "events"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [each for each in map(json.loads, lines) if each.items() >= {"event": event, **details}.items()]

    def wait_for(self, event, times=1, **details):
        """The `times`th such event that a job records."""
        return wait_until(lambda: self.events(event, **details)[times - 1 : times])[0]

    def release(self, name="job"):
        (self.folder / f"released-{name}").touch()

    def close(self):
        while self.started:
            running = self.started.pop(0)
            running.kill()
            print(f"--- {running.process.args}\n{running.output[-2500:]}")
        self.cleanups.close()
