"""Starts a Python script in a fork of an interpreter that has already imported Django and the other libraries.

Those imports are most of the cost of a start. The script still gets a process of its own, in which
it reads the settings, sets Django up and imports the tasks.

/proc shows such a process with the first interpreter's command line and environment. A test that
depends on those, or on which libraries are imported, sets `project.starts_warm = False`.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

# None of these reads Django's settings when it is imported.
LIBRARIES = """
    apsw croniter psutil
    django.core.management django.db.backends.sqlite3.base django.db.migrations django.db.models
    django.template.defaultfilters django.urls django.utils.log django.views.generic
"""

_asking = threading.Lock()


class WarmProcess:
    """The part of `Popen` that the tests use. `command` runs a script, or code after -c.

    `more_modules` are imported beforehand too.
    """

    def __init__(self, command, *, stdout, cwd, env, more_modules):
        self.args, self.returncode = command, None
        start = {"command": command, "log": stdout.name, "folder": str(cwd), "environment": env}
        with _asking:
            self._server = _server(*more_modules)
            self.pid = self._ask(start=start)

    def poll(self):
        with _asking:
            if self.returncode is None:
                self.returncode = self._ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        assert number != signal.SIGHUP, "A reload reads /proc, so set project.starts_warm = False."
        if self.poll() is None:
            os.kill(self.pid, number)

    def _ask(self, **request):
        self._server.stdin.write(f"{json.dumps(request)}\n".encode())
        return json.loads(self._server.stdout.readline())


@cache
def _server(*more_modules):
    """It ends with this process, when its input closes."""
    # setproctitle finds the command line through the first variable, so no script may change that one.
    environment = {"PYTHONUNBUFFERED": "1", **os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-P", "-u", __file__, *LIBRARIES.split(), *more_modules]
    return subprocess.Popen(command, env=environment, bufsize=0, **pipes)


def _serve():
    """Answers requests. Returns only in a new process, with what that process must run."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            return request["start"]
        os.write(1, f"{json.dumps(answer)}\n".encode())
    os._exit(0)


def _run(command, log, folder, environment):
    with open(os.devnull) as nothing, open(log, "a") as output:
        for number, file in enumerate([nothing, output, output]):
            os.dup2(file.fileno(), number)
    os.chdir(folder)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())

    main = sys.modules["__main__"] = ModuleType("__main__")
    sys.orig_argv = command
    if command[1] == "-c":
        sys.argv, first_path, code = ["-c", *command[3:]], "", compile(command[2], "<string>", "exec")
    else:
        script = Path(command[1]).resolve()
        main.__file__ = str(script)
        sys.argv, first_path, code = command[1:], str(script.parent), compile(script.read_bytes(), script, "exec")
    sys.path[:0] = [first_path, *environment["PYTHONPATH"].split(os.pathsep)]
    exec(code, vars(main))


if __name__ == "__main__":
    for library in sys.argv[1:]:
        import_module(library)
    gc.freeze()  # Otherwise the collector in each fork would copy the shared memory pages.
    _run(**_serve())
