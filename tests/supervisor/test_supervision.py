import os
import shutil
import signal
import sys

import psutil
import pytest

from django_async_background import control, enqueue_many, wait
from tests import deadlines
from tests.app import tasks
from tests.harness import MANAGE, PATIENCE, is_running, wait_until
from tests.services import require
from tests.worker import jobs


def endings(result):
    return [attempt.ending for attempt in control.job(result.id).attempts]


def test_a_killed_worker_is_restarted_and_runs_its_jobs_again_without_a_poll(project):
    project.configure(POLL=600)
    supervisor = project.start("--worker", 1)
    results = [tasks.hold.enqueue(), tasks.ahold.enqueue()]
    os.kill(project.wait_for("start", 2)["pid"], signal.SIGKILL)
    project.wait_for("start", 4)
    project.release()
    for result in results:
        assert wait(result, PATIENCE).return_value == supervisor.worker_pid(life=2)
        assert endings(result) == ["lost", "succeeded"]


def test_any_live_worker_recovers_the_jobs_of_a_number_that_never_returns(project):
    project.configure(POLL=0.2)
    killed = project.start("--worker", 7)
    result = tasks.hold.enqueue()
    project.wait_for("start")
    survivor = project.start()
    killed.kill()
    project.release()
    assert wait(result, PATIENCE).return_value == survivor.worker_pid()
    assert result.worker_ids == ["7", "1"]


def test_a_frozen_worker_keeps_its_jobs(project):
    project.configure(POLL=0.05, KEEP_SUCCEEDED=0)
    frozen = project.start("--worker", 2, "--queues", "slow")
    result = tasks.hold.using(queue_name="slow").enqueue()
    project.wait_for("start")
    os.kill(frozen.worker_pid(2), signal.SIGSTOP)
    project.start()
    for _ in range(3):  # A poll prunes each marker, after it has looked for dead workers.
        marker = tasks.echo.enqueue()
        wait_until(lambda: not control.jobs(search=marker.id).jobs)  # noqa: B023
    assert endings(result) == [None]


@pytest.mark.parametrize("how", ["frozen", "blocked loop"])
def test_a_worker_that_stops_answering_is_killed_and_replaced(project, how):
    project.configure(POLL=0.2, WATCHDOG=600)
    deadlines.allow_short_watchdog(project)
    supervisor = project.start()
    result = jobs.resist.enqueue("block") if how == "blocked loop" else tasks.hold.enqueue("block")
    silent = project.wait_for("start")["pid"]
    if how == "frozen":
        os.kill(silent, signal.SIGSTOP)
    deadlines.shorten_watchdog(project, supervisor, silent)
    supervisor.wait_for("stopped answering")
    wait_until(lambda: not is_running(silent))
    project.release("block")
    assert wait(result, PATIENCE).status == "SUCCESSFUL"


def test_a_worker_that_cannot_start_ends_the_command_with_the_cause(project):
    project.path.parent.mkdir()
    project.path.write_text("not a database" * 100)
    ended = project.manage("runbackground", "--workers", 2)
    assert ended.returncode == 1
    assert "cannot start" in ended.output
    assert "corrupt" in ended.output
    assert "Traceback" not in ended.output


@pytest.mark.parametrize("part", ["scheduler.scheduler.Scheduler._sleep", "worker.slots.Slots.release"])
def test_a_worker_whose_scheduler_or_consumer_crashes_is_replaced(project, part):
    package, module, name = part.split(".", 2)
    project.write(
        "manage.py",
        f"""import django, os; django.setup()
from django_async_background.{package} import {module}
original = {module}.{name}
def break_once(*args):
    if not os.path.exists("broke"):
        open("broke", "w").close()
        raise RuntimeError("a bug")
    return original(*args)
{module}.{name} = break_once
{MANAGE}""",
    )
    supervisor = project.start()
    supervisor.worker_pid(life=2)
    assert wait(tasks.echo.enqueue(1), PATIENCE).return_value == 1
    assert "a bug" in supervisor.output


def test_a_supervisor_that_cannot_start_a_process_keeps_its_other_workers_and_tries_again(project):
    project.prepend_to_manage(
        """import os
fork = os.fork
def fork_unless_full():
    if os.path.exists("full"):
        raise BlockingIOError(11, "Resource temporarily unavailable")
    return fork()
os.fork = fork_unless_full"""
    )
    supervisor = project.start("--workers", 2, wait=2)
    project.write("full", "")
    os.kill(supervisor.worker_pid(1), signal.SIGKILL)
    supervisor.wait_for("Resource temporarily unavailable. Trying again", 2)
    assert wait(jobs.where.enqueue(), PATIENCE).return_value["pid"] == supervisor.worker_pid(2)
    (project.folder / "full").unlink()
    assert is_running(supervisor.worker_pid(1, life=2))


def test_a_second_process_with_the_same_number_waits_and_takes_over(project):
    old = project.start("--worker", 1)
    new = project.start("--worker", 1, wait=0)
    new.wait_for("Worker 1 is in use")
    assert old.stop() == 0
    assert wait(jobs.where.enqueue(), PATIENCE).return_value["pid"] == new.worker_pid()


def test_auto_takes_the_lowest_free_number(project):
    project.start("--worker", 2)
    replicas = [project.start("--worker", "auto") for _ in range(2)]
    assert "Worker 1 started" in replicas[0].output
    assert "Worker 3 started" in replicas[1].output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_lets_running_jobs_finish_and_claims_no_more(project, number):
    project.configure(GRACE=600)
    supervisor = project.start()
    running = [tasks.hold.enqueue(), tasks.ahold.enqueue(), tasks.hold.using(process=True).enqueue()]
    project.wait_for("start", 3)
    for process in [psutil.Process(supervisor.pid), *psutil.Process(supervisor.pid).children(recursive=True)]:
        process.send_signal(number)  # as systemd does
    supervisor.wait_for("Stopping")
    late = tasks.echo.enqueue()
    project.release()
    assert supervisor.wait() == 0
    assert [endings(each) for each in running] == [["succeeded"]] * 3
    assert control.job(late.id).state == "ready"


def test_after_the_grace_period_jobs_go_back_without_spending_an_attempt(project):
    project.configure(GRACE=0.1)
    supervisor = project.start()
    results = [tasks.hold.enqueue("thread"), tasks.ahold.enqueue(), tasks.hold.using(process=True).enqueue()]
    project.wait_for("start", 3)
    pids = {event["pid"] for event in project.events("start")}
    assert supervisor.stop() == 0
    assert not any(map(is_running, pids))
    assert len(project.events("end", name="job")) == 2
    assert [(control.job(each.id).state, endings(each)) for each in results] == [("ready", ["interrupted"])] * 3


def test_a_job_that_raises_while_it_is_being_stopped_spends_no_attempt(project):
    project.configure(GRACE=0)
    supervisor = project.start()
    result = jobs.fail_to_clean_up.enqueue()
    project.wait_for("start")
    assert supervisor.stop() == 0
    assert [attempt.ending for attempt in control.job(result.id).attempts] == ["interrupted"]
    assert control.job(result.id).finished is None


def test_a_second_signal_stops_at_once(project):
    project.configure(GRACE=600)
    supervisor = project.start()
    result = tasks.hold.enqueue()
    project.wait_for("start")
    supervisor.send(signal.SIGTERM)
    supervisor.wait_for("Stopping")
    assert supervisor.stop() == 0
    assert (control.job(result.id).state, endings(result)) == ("ready", ["interrupted"])


@pytest.mark.parametrize("moment", ["the fork", "standby"])
def test_a_stop_during_start_up_is_not_lost(project, moment):
    if moment == "standby":
        project.start()
    starting = project.start(wait=0)
    if moment == "standby":
        starting.wait_for("in use")
    supervisor = psutil.Process(starting.pid)
    # Check the title first, because a library runs a subprocess of its own during the imports.
    wait_until(lambda: "supervisor" in " ".join(supervisor.cmdline()) and supervisor.children())
    assert starting.stop() == 0


@pytest.mark.parametrize("victim", ["supervisor", "worker"])
def test_sigkill_leaves_no_orphans(project, victim):
    supervisor = project.start()
    jobs.start_subprocess.enqueue()
    jobs.start_subprocess.using(process=True).enqueue()
    jobs.run_away.using(process=True).enqueue("c call")
    project.wait_for("subprocess", 2)
    pids = [project.wait_for("start")["pid"]]
    pids += [event[key] for event in project.events("subprocess") for key in ("pid", "child")]
    os.kill(supervisor.pid if victim == "supervisor" else supervisor.worker_pid(), signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids)))


def test_as_pid_1_the_supervisor_reaps_orphans_and_stops_cleanly(project):
    require(os.geteuid() == 0 and shutil.which("unshare"), "a PID namespace needs root and unshare")
    outer = project.spawn("unshare", "--pid", "--fork", "--mount-proc", sys.executable, "manage.py", "runbackground")
    outer.wait_for("Schedules:")
    [first] = psutil.Process(outer.pid).children()
    assert wait(jobs.leave_orphan.enqueue(), PATIENCE).return_value == 1
    wait_until(lambda: len(first.children()) == 3)  # the worker, its guardian and the fork server
    first.terminate()
    assert outer.wait() == 0


def test_a_worker_is_recycled_after_max_jobs(project):
    project.configure(WORKERS={1: {"max_jobs": 5}})
    results = enqueue_many(jobs.where, [()] * 20)
    project.start()
    pids = [wait(each, PATIENCE).return_value["pid"] for each in results]
    assert sorted(map(pids.count, set(pids))) == [5] * 4
    assert {each.attempts for each in results} == {1}


def test_a_worker_is_recycled_above_max_memory_once_its_jobs_have_finished(project):
    project.configure(WORKERS={1: {"max_memory": "200MB"}}, GRACE=0)
    supervisor = project.start()
    neighbour = tasks.hold.enqueue()
    wait(jobs.grow.enqueue(200), PATIENCE)
    supervisor.wait_for("Recycling")
    project.release()
    assert wait(jobs.grow.enqueue(0), PATIENCE).return_value == supervisor.worker_pid(life=2)
    assert endings(neighbour) == ["succeeded"]


def test_reload_runs_new_code_survives_a_mistake_and_leaves_no_job_stuck(project):
    source = "from django_async_background import task\n@task\ndef version(): return {}\n".format
    project.write("mine.py", source(1))
    project.configure("import mine_loader")
    project.write("mine_loader.py", "")
    supervisor = project.start("--reload")
    running = tasks.hold.enqueue()
    project.wait_for("start")
    project.write("mine_loader.py", "def broken(")
    supervisor.wait_for("Waiting for the code to change")
    assert control.job(running.id).state == "ready"
    project.write("mine.py", source(22))
    project.write("mine_loader.py", "")
    project.release()
    check = project.python(
        "import mine, django_async_background as b; print(b.wait(mine.version.enqueue()).return_value)"
    )
    check.wait_for("22")
    assert wait(running, PATIENCE).status == "SUCCESSFUL"


def test_process_titles_tell_the_workers_apart(project):
    supervisor = project.start("--workers", 2, wait=2)
    pids = {"supervisor": supervisor.pid, "worker 1": supervisor.worker_pid(1), "worker 2": supervisor.worker_pid(2)}
    for title, pid in pids.items():
        wait_until(lambda: f"runbackground: {title}" in " ".join(psutil.Process(pid).cmdline()))  # noqa: B023


@pytest.mark.parametrize("threads", ["", "threading.Thread(target=time.sleep, args=[600], daemon=True).start()"])
def test_children_get_the_projects_set_up_whether_forked_or_spawned(project, threads):
    project.write("special.py", "from project_settings import *\nFLAVOUR = 'special'")
    project.write("manage.py", f"import sys, threading, time\nsys.customised = True\n{threads}\n{MANAGE}")
    project.start("--settings", "special")
    for task in (jobs.setting, jobs.setting.using(process=True)):
        assert wait(task.enqueue("FLAVOUR"), PATIENCE).return_value == ["special", True]
