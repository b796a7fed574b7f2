"""SIGHUP: new workers take over, and the old ones finish their jobs."""

import os
import signal
import sys

import psutil
import pytest

from django_async_background import control, enqueue_many, wait
from django_async_background.store.queries import schedules
from django_async_background.store.selection import get_store
from tests.app import tasks
from tests.harness import MANAGE, PATIENCE, is_running, wait_until
from tests.supervisor import jobs as own_jobs
from tests.supervisor.jobs import endings, finishing_pids, reload
from tests.worker import jobs


def flavour(task=jobs.setting):
    return wait(task.enqueue("FLAVOUR"), PATIENCE).return_value[0]


def hold_everywhere(project, name):
    """A running job on a thread, on the loop and in a child."""
    results = [each.enqueue(name) for each in (tasks.hold, tasks.ahold, tasks.hold.using(process=True))]
    project.wait_for("start", 3, name=name)
    return results


def test_through_two_reloads_new_workers_take_the_jobs_and_old_ones_finish_theirs(any_project, background):
    project = any_project
    project.configure("FLAVOUR = 1", GRACE=0, POLL=0.1)
    supervisor = project.start()
    held = []
    for release in (1, 2):
        held += hold_everywhere(project, f"release-{release}")
        project.configure(f"FLAVOUR = {release * 111}")
        reload(supervisor)
        assert flavour() == flavour(jobs.setting.using(process=True)) == release * 111

    first, second, third = (supervisor.worker_pid(life=life) for life in (1, 2, 3))
    [shown] = background("status", "--json").json["workers"]
    assert (shown["pid"], shown["condition"], shown["jobs"], shown["threads_in_use"]) == (third, "running", [], 0)
    assert [(each["pid"], each["condition"], each["threads_in_use"]) for each in shown["finishing"]] == [
        (first, "finishing", 2),
        (second, "finishing", 2),
    ]
    assert set(shown["finishing"][0]["jobs"]) == {each.id for each in held[:3]}
    assert all(each["memory"] for each in shown["finishing"])
    assert background("status").out.count(" finishing ") == 2
    assert control.health().ok

    for release, pid in ((2, second), (1, first)):
        project.release(f"release-{release}")
        wait_until(lambda: not is_running(pid))  # noqa: B023
    assert [endings(each) for each in held] == [["succeeded"]] * 6
    wait_until(lambda: finishing_pids() == [])
    wait_until(lambda: sum("fork server" in title for title in own_jobs.titles(supervisor)) == 1)
    assert supervisor.stop() == 0
    assert "ERROR" not in supervisor.output


def test_a_kill_costs_only_the_jobs_of_the_worker_that_was_killed(any_project):
    project = any_project
    project.configure(POLL=600)
    supervisor = project.start()
    old = hold_everywhere(project, "old")
    jobs.start_subprocess.enqueue()
    old_subprocess = project.wait_for("subprocess")["child"]
    reload(supervisor)
    new = hold_everywhere(project, "new")

    os.kill(supervisor.worker_pid(life=2), signal.SIGKILL)
    project.wait_for("start", 6, name="new")
    assert [endings(each) for each in old + new] == [[None]] * 3 + [["lost", None]] * 3
    assert is_running(old_subprocess)

    os.kill(supervisor.worker_pid(life=1), signal.SIGKILL)
    project.wait_for("start", 6, name="old")
    assert [endings(each) for each in old + new] == [["lost", None]] * 6
    assert not is_running(old_subprocess)
    assert supervisor.output.count("Worker 1 started") == 3


def test_cancels_limits_and_a_stop_reach_a_finishing_worker(any_project):
    project = any_project
    project.configure(POLL=600, GRACE=0.1)
    supervisor = project.start()
    cancelled = [tasks.ahold.enqueue("cancel"), tasks.hold.using(process=True).enqueue("cancel")]
    first, second = enqueue_many(own_jobs.one_at_a_time, [("first",), ("second",)])
    dependent = tasks.echo.using(after=[first]).enqueue()
    project.wait_for("start", 3)
    stopped = hold_everywhere(project, "stop")
    reload(supervisor)

    for each in cancelled:
        control.cancel(each.id)
    wait_until(lambda: [control.job(each.id).state for each in cancelled] == ["cancelled"] * 2)

    wait(tasks.echo.enqueue(), PATIENCE)
    assert control.job(second.id).state == "held"
    project.release("first")
    assert project.wait_for("start", name="second")["pid"] == supervisor.worker_pid(life=2)
    assert wait(dependent, PATIENCE).status == "SUCCESSFUL"

    assert supervisor.stop() == 0
    assert [(control.job(each.id).state, endings(each)) for each in stopped] == [("ready", ["interrupted"])] * 3
    assert not any(is_running(event["pid"]) for event in project.events("start"))


def test_a_timeout_ends_a_job_on_a_finishing_worker_and_the_retry_goes_to_the_new_one(any_project):
    project = any_project
    project.configure(POLL=600, WORKERS={1: {"max_jobs": 2}})
    results = [each.using(timeout=3, max_attempts=20, backoff=0).enqueue() for each in (tasks.hold, tasks.ahold)]
    supervisor = project.start()  # Recycling makes the worker finish at once, which a reload could not.
    wait_until(lambda: all(endings(each)[:1] == ["timed_out"] for each in results))
    assert "finishing the running jobs (2)" in supervisor.output
    project.release()
    assert wait(results[1], PATIENCE).return_value != supervisor.worker_pid()
    assert wait(results[0], PATIENCE).status == "SUCCESSFUL"


def test_no_tick_is_lost_or_doubled_and_the_new_schedules_replace_the_old(any_project):
    project, every = any_project, 1
    project.configure(FSYNC=False)  # One slow sync of a busy disk could cost a tick.
    entry = {"task": "tests.app.tasks.note", "every": every, "catch_up": 0}
    project.configure(JOBS={"kept": {**entry, "args": ["kept"]}, "dropped": {**entry, "args": ["dropped"]}})
    supervisor = project.start()
    tasks.hold.enqueue()
    project.wait_for("start")
    project.wait_for("note", name="dropped")
    project.configure(JOBS={"kept": {**entry, "args": ["kept"]}, "added": {**entry, "args": ["added"]}})
    reload(supervisor)
    project.wait_for("note", name="added")
    dropped = schedules.states(get_store())["dropped"].ticks
    project.wait_for("note", 3, name="added")
    project.release()
    assert supervisor.stop() == 0

    states = schedules.states(get_store())
    kept = states["kept"]
    assert states["dropped"].ticks == dropped
    assert kept.ticks == int((kept.last_tick - kept.since) / every + 0.001) + 1
    assert len(control.jobs(task="kept").jobs) + kept.skips == kept.ticks


def test_new_settings_add_and_remove_workers(project):
    project.configure(WORKERS={1: {"queues": ["default"]}, 2: {"queues": ["slow"]}})
    supervisor = project.start(wait=2)
    held = tasks.hold.using(queue_name="slow").enqueue()
    project.wait_for("start")
    project.configure(WORKERS={1: {"queues": ["default"]}, 3: {"queues": ["slow"]}})
    reload(supervisor)
    assert wait(jobs.where.using(queue_name="slow").enqueue(), PATIENCE).return_value["pid"] == supervisor.worker_pid(3)
    assert finishing_pids() == [supervisor.worker_pid(2)]
    project.release()
    assert wait(held, PATIENCE).return_value == supervisor.worker_pid(2)
    wait_until(lambda: not is_running(supervisor.worker_pid(2)))


def test_auto_keeps_its_number_without_a_fork_server_and_when_every_process_gets_the_signal(project):
    project.write("manage.py", f"import threading as t\nt.Thread(target=t.Event().wait, daemon=True).start()\n{MANAGE}")
    lower = project.start("--worker", 1)
    supervisor = project.start("--worker", "auto")
    assert lower.stop() == 0
    held = hold_everywhere(project, "job")
    for process in psutil.Process(supervisor.pid).children(recursive=True):
        process.send_signal(signal.SIGHUP)
    reload(supervisor, number=2)
    project.release()
    assert [wait(each, PATIENCE).attempts for each in held] == [1] * 3
    assert "Worker 1" not in supervisor.output


def test_what_a_starting_worker_could_not_load_does_not_prevent_a_reload(project):
    project.add_app("shop", "1 / 0")
    project.prepend_to_manage(
        """import asyncio
from django_async_background.worker.worker import Worker
Worker._work = lambda *_: asyncio.Event().wait()"""
    )
    supervisor = project.start()
    supervisor.send(signal.SIGHUP)
    wait_until(lambda: "Reloaded in" in supervisor.output or "Not reloading" in supervisor.output)
    assert "Not reloading" not in supervisor.output


def test_a_jobs_file_that_was_already_unusable_does_not_prevent_a_reload(project):
    project.configure(JOBS_FILE="release-1/jobs.yaml")
    supervisor = project.start()
    project.configure(JOBS_FILE="release-2/jobs.yaml")
    reload(supervisor)
    supervisor.wait_for("release-2/jobs.yaml")


def test_the_workers_carry_on_if_the_new_code_is_worse(project):
    project.add_app("shop", "")
    project.add_app("legacy", "raise ImportError('broken for years')")
    bad_for_years = '"caf\\xe9": {task: shop.tasks.never}'
    project.write("jobs.yaml", bad_for_years)
    project.configure("BACKGROUND['JOBS_FILE'] = 'jobs.yaml'\nimport deploy")
    project.write("deploy.py", "")
    supervisor = project.start()
    held = tasks.hold.enqueue()
    project.wait_for("start")
    newer = "from django_async_background.store import versions; versions.FORMAT += 1"
    bad_entry = "import project_settings as s; s.BACKGROUND['JOBS'] = {'nightly': {'task': 'shop.tasks.gone'}}"
    bad_middleware = "import project_settings as s; s.BACKGROUND['MIDDLEWARE'] = ['shop.Gone']"
    other_queue = "import os; os.environ['BACKGROUND_PATH'] = os.path.abspath('other/queue.sqlite3')"
    for count, (file, text, cause) in enumerate(
        [
            ("deploy.py", "def broken(", "SyntaxError"),
            ("deploy.py", newer, "needs format"),
            ("deploy.py", bad_entry, "nightly"),
            ("deploy.py", bad_middleware, "'shop.Gone' does not load"),
            ("deploy.py", other_queue, "other/queue.sqlite3, and the running workers use"),
            ("jobs.yaml", "nightly: [", "is not valid YAML"),
            ("shop/tasks.py", "import missing_package", "No module named 'missing_package'"),
            ("shop/tasks.py", "import os; os._exit(100)", "shop.tasks: The process that was importing"),
        ],
        start=1,
    ):
        project.write(file, text)
        supervisor.send(signal.SIGHUP)
        supervisor.wait_for("Not reloading", count)
        assert cause in supervisor.output.split("Not reloading")[-1]
        assert wait(jobs.where.enqueue(), PATIENCE).return_value["pid"] == supervisor.worker_pid()
        project.write(file, "")

    assert not (project.folder / "other").exists()
    project.write("jobs.yaml", f"# The entry is now on another line.\n{bad_for_years}")
    reload(supervisor)  # The module and the entry that were broken before do not prevent it.
    project.release()
    assert wait(held, PATIENCE).return_value == supervisor.worker_pid()


def test_an_old_worker_takes_jobs_until_its_successor_can_start(project):
    project.write("manage.py", f"{own_jobs.FAIL_WORKERS_WHILE_BROKEN}{MANAGE}")
    supervisor = project.start()
    project.write("broken", "")
    supervisor.send(signal.SIGHUP)
    supervisor.wait_for("Restarting it", 2)
    assert wait(jobs.where.enqueue(), PATIENCE).return_value["pid"] == supervisor.worker_pid()
    (project.folder / "broken").unlink()
    supervisor.worker_pid(life=2)
    wait_until(lambda: not is_running(supervisor.worker_pid()))


@pytest.mark.parametrize("moment", ["trial", "new supervisor"])
def test_signals_during_a_reload_are_not_lost(project, moment):
    variable = "_BACKGROUND_ROLE" if moment == "trial" else "_BACKGROUND_HANDOVER"
    project.configure(
        f"import os\nif {variable!r} in os.environ:\n"
        "    print('x', file=open('loading', 'a'), flush=True)\n"
        "    while not os.path.exists('go'): __import__('time').sleep(0.01)",
        GRACE=0,
    )
    supervisor = project.start()
    held = tasks.hold.enqueue()
    project.wait_for("start")
    supervisor.send(signal.SIGHUP)
    wait_until((project.folder / "loading").exists)
    supervisor.send(signal.SIGHUP)
    supervisor.send(signal.SIGTERM)
    project.write("go", "")
    assert supervisor.wait() == 0
    assert endings(held) == ["interrupted"]
    assert supervisor.output.count("Worker 1 started") == 1


@pytest.mark.parametrize("link_is_in", ["PWD", "the command"])
def test_a_reload_follows_a_link_to_the_current_release_and_forgets_the_old_environment(project, link_is_in):
    current = project.folder / "current"
    for name in ("one", "two"):
        (project.folder / name).mkdir()
        project.write(f"{name}/manage.py", f"import os; os.environ.setdefault('RELEASE', {name!r})\n{MANAGE}")
    project.configure("import os; FLAVOUR = [os.environ['RELEASE'], os.path.basename(os.getcwd())]")
    current.symlink_to("one")
    script, pwd = ("manage.py", current) if link_is_in == "PWD" else (current / "manage.py", "/")
    supervisor = project.spawn(sys.executable, script, "runbackground", cwd=current, env={"PWD": str(pwd)})
    assert flavour() == ["one", "one"]
    for name in ("two", "one"):
        current.unlink()
        current.symlink_to(name)
        reload(supervisor)
        assert flavour() == [name, name]


def test_under_call_command_the_log_says_that_a_reload_is_not_possible(project):
    running = project.python("from django.core.management import call_command; call_command('runbackground')")
    running.worker_pid()
    running.send(signal.SIGHUP)
    running.wait_for("call_command")
    assert running.stop() == 0
