"""Kills and freezes the processes of a busy project, reads its files, reloads it, and breaks its deploys."""

import itertools
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from signal import SIGHUP

import psutil

from django_async_background.core.jobs import WAITING, State
from django_async_background.store.queries import browse, pauses
from tests.chaos.audit import TICK, audit, audit_steps
from tests.chaos.orders import audit_orders
from tests.chaos.site import site
from tests.harness import wait_until

PRODUCERS = 3
WORKERS = 3
# The supervisor's other descendants, such as the fork server, run no jobs.
TITLES = {"worker": r"runbackground: worker \d+( finishing)?", "child": r"runbackground: worker \d+ child"}


class Storm:
    def __init__(self, project, seed, per_second):
        self.project, self.chance, self.per_second = project, random.Random(seed), per_second
        self.faults = Counter()
        self.supervisor = project.start(wait=WORKERS)
        self.producers = [self.start_producer() for _ in range(PRODUCERS)]
        self._committers = itertools.count(1)
        self.committer = self.start_committer()
        self._lines = self._bytes = 0

    def start_committer(self):
        return self.project.python(
            f"from tests.chaos.orders import commit_orders; commit_orders({next(self._committers)})"
        )

    def kill_committer(self):
        """At a random point of a transaction, since it does nothing else."""
        self.committer.wait_for("committing")
        self.committer.kill()
        self.committer = self.start_committer()
        self.faults["SIGKILL of a committer"] += 1

    def break_deploy(self):
        """The worker that replaces a killed one finds a task's module broken, until the next deploy."""
        (self.project.folder / "broken-deploy").touch()
        self.faults["broken deploys"] += 1

    def fix_deploy(self):
        (self.project.folder / "broken-deploy").unlink(missing_ok=True)

    def reload(self):
        """This does not wait for the new workers, so the next faults strike during the takeover."""
        self.wait_for_reloads()
        self.supervisor.send(SIGHUP)
        self.faults["reloads"] += 1

    def wait_for_reloads(self):
        self.supervisor.wait_for("New workers are taking over", self.faults["reloads"])

    def start_producer(self):
        arguments = self.chance.getrandbits(32), self.per_second / PRODUCERS
        return self.project.python(f"from tests.chaos.producer import produce; produce{arguments}")

    def acknowledged(self):
        for running in (self.supervisor, self.committer, *self.producers):
            assert running.process.poll() is None, "A process has ended that nobody killed."
        with suppress(FileNotFoundError), (self.project.folder / "acknowledged").open("rb") as ledger:
            ledger.seek(self._bytes)
            more = ledger.read()
            self._lines, self._bytes = self._lines + more.count(b"\n"), self._bytes + len(more)
        return self._lines

    def strike(self):
        """False if there is no such process just now."""
        role = self.chance.choice(["worker", "worker", "child", "producer"])
        signal = self.chance.choice(["SIGKILL", "SIGKILL", "SIGSTOP"])
        index, pause = self.chance.randrange(PRODUCERS * WORKERS), self.chance.uniform(0.05, 0.5)
        with suppress(psutil.NoSuchProcess):
            if role == "producer":
                candidates = [psutil.Process(each.pid) for each in self.producers]
            else:
                family = psutil.Process(self.supervisor.pid).children(recursive=True)
                titles = {each: " ".join(each.cmdline()).strip() for each in family}
                candidates = [each for each in family if re.fullmatch(TITLES[role], titles[each])]
            if not candidates:
                return False
            victim = candidates[index % len(candidates)]
            if signal == "SIGSTOP":
                victim.suspend()
                time.sleep(pause)
                victim.resume()
            elif role == "producer":
                self.producers.pop(index % PRODUCERS).kill()
                self.producers.append(self.start_producer())
            else:
                victim.kill()
            self.faults[f"{signal} of a {role}"] += 1
            return True
        return False


def run(kind, main, jobs, faults, seed, per_second=800):
    """`kind` is the store, and `main` the main database. Returns the figures, and the promises that were broken."""
    entries = {
        "tick": {"task": "tests.chaos.jobs.tick", "every": TICK},
        "back_up": {"task": "tests.chaos.jobs.back_up", "every": 0.1},
        "lengthy": {"task": "tests.chaos.jobs.lengthy", "every": 0.1},
    }
    with site(kind, main, WORKERS=WORKERS, JOBS=entries, POLL=0.5) as (project, store):
        (project.folder / "locks").mkdir()
        project.migrate()
        began, storm = time.monotonic(), Storm(project, seed, per_second)
        for fault in range(1, faults + 2):
            wait_until(lambda goal=jobs * fault / (faults + 1): storm.acknowledged() >= goal, 120)
            if fault <= faults:
                if fault % 8 == 1:
                    storm.break_deploy()
                elif fault % 8 == 4:
                    storm.fix_deploy()
                if fault % 5 == 2:
                    storm.reload()
                wait_until(storm.strike)
            if fault % 2 == 0:
                storm.kill_committer()
            if sys.stderr.isatty():
                print(f"{storm.acknowledged()} jobs, {storm.faults.total()} faults", end="\r", file=sys.stderr)
        storm.fix_deploy()
        storm.wait_for_reloads()
        for producer in (storm.committer, *storm.producers):
            producer.kill()
        pauses.resume(store, "other")
        _wait_for_the_end(store, 30 + jobs / 500)
        assert storm.supervisor.stop() == 0
        seconds = round(time.monotonic() - began)
        figures, broken = audit(project.folder, store, kind)
        order_figures, broken_orders = audit_orders(project, store)
        step_figures, broken_steps = audit_steps(project.folder, store)
        return {
            "seconds": seconds,
            **dict(sorted(storm.faults.items())),
            "finishing workers": storm.supervisor.output.count("Leaving the number"),
            **figures,
            **order_figures,
            **step_figures,
        }, broken + broken_orders + broken_steps


def _wait_for_the_end(store, timeout):
    # No process is left that could commit, so the wait before CommitUnknown would only make the run longer.
    store.write("UPDATE pending_batches SET written = written - 60")
    unfinished = browse.Filter(states=(State.PENDING, *WAITING, State.RUNNING), enqueued_before=time.time())
    with suppress(AssertionError):  # The audit names what is stranded.
        wait_until(lambda: time.sleep(0.1) or browse.page(store, unfinished, 1) == ([], None), timeout)
