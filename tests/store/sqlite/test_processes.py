"""The queue file among real processes."""

import os
import re
import shutil
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from django_async_background import wait
from django_async_background.exceptions import QueueBusy
from django_async_background.store.selection import get_store
from django_async_background.store.sqlite import SqliteStore, connection
from tests.app import tasks
from tests.harness import PATIENCE, wait_until
from tests.services import unavailable
from tests.store.driver import Driver

LARGEST_WAL = 64 * 2**20

PRELUDE = """
import os, sys, threading, time
from pathlib import Path
from django_async_background.store.sqlite import SqliteStore
from tests.store.driver import Driver
queue = Driver(SqliteStore(Path(sys.argv[1]), fsync=False))
"""


def script(project, code, path=None):
    return project.spawn_python("-c", PRELUDE + code, path or project.path)


def stored(path):
    with closing(SqliteStore(path)) as store:
        assert store.read("PRAGMA integrity_check") == [("ok",)]
        return Driver(store).rows("jobs")


def test_processes_that_find_no_file_all_succeed_together(project):
    racers = """
start, go = os.pipe()
for _ in range(12):
    if not os.fork():
        os.close(go), os.read(start, 1), queue.add(), os._exit(0)
os.close(go)
sys.exit(any([os.wait()[1] for _ in range(12)]))
"""
    assert script(project, racers).wait() == 0
    assert stored(project.path) == 12


def test_forking_while_other_threads_enqueue_loses_nothing(project):
    forker = """
queue.session()
done, added = threading.Event(), [queue.add()]
def produce():
    while not done.is_set():
        os.utime(queue.store.workers_folder)  # as when a worker starts, which makes an enqueue read the workers too
        added.append(queue.add())
threads = [threading.Thread(target=produce) for _ in range(2)]
[thread.start() for thread in threads]
for _ in range(15):
    if not os.fork():
        queue.add(), queue.store.close(), queue.add(), os._exit(0)
    added.append(queue.add())
    assert os.wait()[1] == 0
done.set()
[thread.join() for thread in threads]
print("added", len(added) + 30, flush=True)
os._exit(0)
"""
    running = script(project, forker)
    assert running.wait() == 0
    assert stored(project.path) == int(running.output.split()[-1])


def test_checks_and_commands_leave_a_live_files_locks_alone(project):
    project.configure(FSYNC=False)
    user = project.python(f"""
import os, subprocess, sys
from django.core.management import call_command
from tests.app.tasks import echo
echo.enqueue()
for command in (["check"], ["background", "status"], ["background", "jobs"], ["background", "backup", "copy"]):
    call_command(*command)
# Were the locks gone, this would take itself for the last user, and delete the WAL as it closed.
subprocess.run([sys.executable, "-c", {PRELUDE + "queue.add(); queue.store.close()"!r}, {str(project.path)!r}])
assert os.path.exists({str(project.path)!r} + "-wal")
echo.enqueue()
os._exit(0)
""")
    assert user.wait() == 0
    assert stored(project.path) == 3


def test_a_worker_outlasts_a_held_write_lock_and_repeats_the_write_rather_than_the_job(project, monkeypatch):
    project.configure("import django_async_background.store.sqlite.connection as c; c.LOCK_TIMEOUT = 0.1")
    worker = project.start("--threads", "1")
    first, second = tasks.hold.enqueue(), tasks.echo.enqueue(2)
    project.wait_for("start")
    locker = script(project, "queue.store.exclusive_transaction(lambda _: (print('locked'), time.sleep(100)))")
    locker.wait_for("locked")
    project.release()
    worker.wait_for("will try again")
    with monkeypatch.context() as patch, pytest.raises(QueueBusy, match="frozen process"):
        patch.setattr(connection, "LOCK_TIMEOUT", 0.1)
        tasks.echo.enqueue()
    locker.kill()
    assert wait(second, timeout=PATIENCE).return_value == 2
    assert (wait(first, timeout=PATIENCE).attempts, len(project.events("start"))) == (1, 1)


@pytest.mark.newest_only
@pytest.mark.parametrize("with_worker", [False, True])
def test_the_wal_stays_bounded_under_load_while_readers_poll(project, with_worker):
    if with_worker:
        project.start()
    load = """
for _ in range(180):
    queue.add_many(250, task="tests.app.tasks.echo", queue="q" * 200)
"""
    poll = """
from django_async_background.store.queries import browse
while True:
    browse.page(queue.store, browse.Filter(search="nothing"), 50)
    print("read")
"""
    script(project, poll).wait_for("read")
    producers, sizes = [script(project, load) for _ in range(2)], []
    wal = Path(f"{project.path}-wal")
    wait_until(lambda: sizes.append(wal.stat().st_size) or None not in [each.process.poll() for each in producers], 90)
    assert [each.wait() for each in producers] == [0, 0]
    print("Largest WAL:", max(sizes), "file:", project.path.stat().st_size)
    assert 0 < max(sizes) < LARGEST_WAL


@pytest.fixture
def group_folder():
    if os.geteuid():
        unavailable("Only root can run processes as two other users.")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, 0, 4000)
        os.chmod(folder, 0o770)
        yield Path(folder)


def as_user(project, path, user, code):
    """It changes user once it has loaded its code, which may be where only root can read it."""
    warm_up = f"Driver(SqliteStore(Path('warm-up-{len(project.started)}'))).session()\n"
    become = f"os.setgroups([4000]), os.setgid({user}), os.setuid({user}), os.umask(0o077)\n"
    return script(project, warm_up + become + code, path)


@pytest.mark.parametrize("worker_first", [False, True])
def test_users_who_share_a_group_writable_folder_both_work(project, group_folder, worker_first):
    path = group_folder / "queue"
    produce = "queue.add(); print('added'); time.sleep(100)"
    if not worker_first:
        as_user(project, path, 4001, produce).wait_for("added")
    work = "import select; s = queue.session(); print('started'); select.select([s], [], []); sys.exit(not queue.run())"
    worker = as_user(project, path, 4002, work)
    worker.wait_for("started")
    as_user(project, path, 4001, produce).wait_for("added")
    assert worker.wait() == 0
    assert as_user(project, path, 4001, "queue.add(); sys.exit(not queue.run())").wait() == 0


@pytest.mark.parametrize(("closed", "mode"), [("queue", 0o444), ("", 0o700)])
def test_a_user_who_may_not_write_is_told_the_file_its_owner_and_its_mode(project, group_folder, closed, mode):
    assert stored(group_folder / "queue") == 0
    (group_folder / closed).chmod(mode)
    for use in ("queue.add()", "queue.session()"):
        user = as_user(project, group_folder / "queue", 4001, use)
        assert user.wait() == 1
        assert re.search(rf"QueueError: .* {group_folder / closed} \(owner (0|root), mode 0{mode:o}\)", user.output)


def test_an_idle_worker_writes_nothing(project):
    project.configure(POLL=0.02)
    worker = psutil.Process(project.start().worker_pid())
    wait(tasks.echo.enqueue(), timeout=PATIENCE)

    def files():
        return {each: each.stat().st_mtime_ns for each in project.path.parent.rglob("*") if "-shm" not in each.name}

    def wake_ups():
        return sum(psutil.Process(thread.id).num_ctx_switches().voluntary for thread in worker.threads())

    if sys.platform != "linux":
        pytest.skip("Only Linux counts each thread's wake-ups.")
    before, first = files(), wake_ups()
    wait_until(lambda: wake_ups() > first + 100)
    assert files() == before


def test_a_removed_socket_is_made_again(project):
    project.configure(POLL=0.05)
    worker = project.start()
    Path(f"{project.path}-workers/1.sock").unlink()
    assert wait(tasks.echo.enqueue(1), timeout=PATIENCE).return_value == 1
    worker.wait_for("socket was removed")
    wait_until(lambda: get_store().ask_workers(1))


def test_a_worker_whose_queue_is_deleted_says_so_and_serves_the_new_one(project):
    project.configure(POLL=0.05)
    worker = project.start()
    wait(tasks.echo.enqueue(), timeout=PATIENCE)
    project.path.parent.rename(project.folder / "gone")
    shutil.rmtree(project.folder / "gone")
    assert wait(tasks.echo.enqueue(2), timeout=PATIENCE).return_value == 2
    worker.wait_for("was deleted")


def test_a_worker_whose_queue_is_corrupted_says_so_once_and_leaves_it(project):
    project.configure(POLL=0.05)
    worker = project.start()
    pid = worker.worker_pid()
    wait(tasks.echo.enqueue(), timeout=PATIENCE)  # The worker has made the writes of its start by now.
    get_store().read("PRAGMA wal_checkpoint(TRUNCATE)")
    get_store().close()
    os.kill(pid, signal.SIGSTOP)
    garbage = b"\xff" * project.path.stat().st_size
    project.path.write_bytes(garbage)
    with open(f"{project.path}-shm", "r+b") as index:  # or the worker would go on trusting the pages that it has read
        index.write(bytes(96))
    os.kill(pid, signal.SIGCONT)
    worker.wait_for("is corrupt")
    worker.stop()
    assert project.path.read_bytes() == garbage
    assert worker.output.count("is corrupt") < 5
