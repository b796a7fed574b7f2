"""A throw-away PostgreSQL server. Import the `postgres_database` fixture wherever it is needed."""

import atexit
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.harness import Running, free_port, wait_until
from tests.services import require, unavailable

# PostgreSQL refuses to run as root.
ACCOUNT = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}


def server_folder():
    folder = Path(tempfile.mkdtemp(prefix="background-postgres-", dir="/tmp"))
    if ACCOUNT:
        shutil.chown(folder, **ACCOUNT)
    return folder


def _programs():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = installed[-1] if installed else shutil.which("initdb")
    if not initdb:
        unavailable("PostgreSQL is not installed: there is no initdb under /usr/lib/postgresql or on PATH.")
    try:
        import psycopg  # noqa: F401
    except ImportError:
        unavailable("psycopg is not installed: add the postgres extra.")
    return Path(initdb).resolve().parent


class PostgresServer:
    """Listens on `host` and on a socket in `folder`. `prefix` runs it through another command, as in a namespace."""

    def __init__(self, host="127.0.0.1", prefix=()):
        self._programs = _programs()
        self._prefix = prefix
        self._names = (f"test_{number}" for number in itertools.count())
        self._process = None
        self.host, self.port, self.folder = host, free_port(), server_folder()
        initdb = [self._programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--locale=C"], check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **ACCOUNT)
        (self.folder / "data/pg_hba.conf").write_text("local all all trust\nhost all all samenet trust\n")

    def start(self):
        import psycopg

        options = ["-D", "data", "-h", self.host, "-p", str(self.port), "-k", self.folder, "-N", "200", "-F"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*self._prefix, self._programs / "postgres", *options],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **({} if self._prefix else ACCOUNT),
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, self.log()
                time.sleep(0.02)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown, and SIGQUIT is as good as a crash."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait(60)
            self._process = None

    def remove(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder, ignore_errors=True)

    def log(self):
        return (self.folder / "log").read_text()

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(host=str(self.folder), port=self.port, user="test", dbname=database, autocommit=True)

    def create_database(self, options=""):
        """An empty database, as an entry for DATABASES."""
        name = next(self._names)
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": name,
            "USER": "test",
            "HOST": self.host,
            "PORT": self.port,
        }

    @contextmanager
    def database(self, options=""):
        """Like `create_database`, and drops it afterwards."""
        entry = self.create_database(options)
        name = entry["NAME"]
        try:
            yield entry
        finally:
            with self.connect() as connection:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@cache
def shared_server():
    """One for this process. A test that stops it must start it again."""
    server, owner = PostgresServer(), os.getpid()
    atexit.register(lambda: os.getpid() == owner and server.remove())
    server.start()
    return server


def backends(database):
    """The process ids of the clients' sessions in this database of the shared server."""
    query = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"
    with shared_server().connect() as connection:
        return [pid for (pid,) in connection.execute(query, [database["NAME"]])]


@contextmanager
def running_pgbouncer(mode, settings="", server_port=None):
    """PgBouncer, by default before the shared server. Gives its port."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program, "pgbouncer is not installed.")
    folder, port = server_folder(), free_port()
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server_port or shared_server().port} user=test\n"
        f"[pgbouncer]\nauth_type = any\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"pool_mode = {mode}\n{settings}\n"
    )
    running = Running([program, "pgbouncer.ini"], folder / "log", cwd=folder, **ACCOUNT)
    try:
        wait_until(lambda: _is_listening(port))
        yield port
    finally:
        running.kill()
        shutil.rmtree(folder)


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def pgbouncer(project, mode, settings=""):
    """Like `running_pgbouncer`, until the project ends."""
    return project.cleanups.enter_context(running_pgbouncer(mode, settings))


@pytest.fixture
def postgres_database():
    with shared_server().database() as entry:
        yield entry
