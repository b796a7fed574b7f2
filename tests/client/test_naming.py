"""A stored name leads back to the very task that was enqueued."""

import pickle
import sys
from functools import partial
from operator import attrgetter
from unittest import mock

import pytest

from django_async_background import control, task, wait
from django_async_background.client.lookup import find_task
from django_async_background.compat.tasks import InvalidTask
from django_async_background.exceptions import UnknownTask
from tests.client import defined

MODULE = defined.__name__
# Each task's variable, the name of its jobs, the name in its keys, and its result.
TASKS = [
    ("charge", "charge", "charge", "charged"),
    ("preview", "preview", "preview", "previewed"),
    ("first_copy", "first_copy", "first_copy", "first copy"),
    ("second_copy", "second_copy", "second_copy", "second copy"),
    ("later", "later", "tidy", "tidied"),
    ("slow", "slow", "tidy", "tidied"),
    ("twin", "twin", "tidy", "tidied"),
    ("urgent", "charge", "charge", "charged"),
    ("patient", "patient", "charge", "charged"),
    ("anonymous", "anonymous", "anonymous", "lambda"),
    ("Mail.welcome", "Mail.welcome", "Mail.welcome", "welcomed"),
    ("Mail.remind", "Mail.remind", "Mail.remind", "reminded"),
    ("Mail.Inner.send", "Mail.Inner.send", "Mail.Inner.send", "sent"),
    ("Mail.Inner.assigned", "Mail.Inner.assigned", "Mail.Inner.assigned", "assigned"),
    ("old", "old", "old", "old"),
    ("shadowed", "shadowed", "shadowed", "new"),
]


@pytest.mark.parametrize(("variable", "name", "identity", "_"), TASKS)
def test_a_task_has_a_name_that_leads_to_its_function(configure, variable, name, identity, _):
    made = attrgetter(variable)(defined).using(max_attempts=2)
    assert (made.plan.name, made.plan.identity) == (f"{MODULE}.{name}", f"{MODULE}.{identity}")
    assert find_task(made.plan.name).func is made.func
    assert pickle.loads(pickle.dumps(made)).func is made.func


def test_a_worker_runs_the_task_that_was_enqueued(any_project):
    made = [attrgetter(variable)(defined) for variable, *_ in TASKS]
    results = [each.using(process=process).enqueue() for process in (False, True) for each in made]
    any_project.start()
    assert [wait(result, 30).return_value for result in results] == [answer for *_, answer in TASKS] * 2


def test_a_function_from_another_module_is_named_where_its_task_is(configure):
    assert (defined.foreign.plan.name, defined.foreign.plan.identity) == (
        f"{MODULE}.foreign",
        "tests.client.jobs.plain",
    )


def test_an_entry_and_a_direct_enqueue_share_their_keys(configure):
    configure(JOBS={name: {"task": f"{MODULE}.{name}", "every": 60} for name in ("later", "first_copy", "second_copy")})
    identities = [find_task(name).plan.identity for name in ("later", "first_copy", "second_copy")]
    assert identities == [each.plan.identity for each in (defined.later, defined.first_copy, defined.second_copy)]
    assert len(set(identities)) == 3


def test_a_schedule_stores_the_name_that_leads_to_its_task(configure):
    control.set_schedule("dry", defined.preview, every=60)
    assert [each.task for each in control.schedules()] == [f"{MODULE}.preview"]
    with pytest.raises(control.InvalidSchedule, match="could not find"):
        control.set_schedule("dry", defined.hidden[0], every=60)


class Methods:
    def plain(self):
        return self

    @classmethod
    def of_class(cls):
        return cls


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (partial(defined.tidy), "cannot store a partial"),
        (Methods.plain, "`self` or `cls`"),
        (Methods().plain, "`self` or `cls`"),
        (Methods.of_class, "`self` or `cls`"),
        (vars(Methods)["of_class"], "`self` or `cls`"),
        (Methods.of_class.__func__, "`self` or `cls`"),
        ((lambda: lambda: None)(), "inside a function"),
        (defined.charge, "a task already"),
        (Methods, "not a Python function"),
    ],
)
def test_what_a_worker_could_not_call_is_refused_at_the_definition(function, reason):
    with pytest.raises(InvalidTask, match=reason):
        task(function)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: defined.hidden[0], "Nothing can be imported"),
        (lambda: task(defined.tidy), "a plain function"),
        (lambda: defined.copy_of(defined.charge.func, ""), "the original of a wrapper"),
        (lambda: defined.Mail.odd, "class method"),
    ],
)
def test_a_task_without_a_name_is_refused_at_the_enqueue(configure, make, reason):
    with pytest.raises(InvalidTask, match=reason):
        make().enqueue()


def test_a_refused_task_keeps_other_plans_and_may_get_a_name_later(configure, monkeypatch):
    plan, [nameless] = defined.charge.plan, defined.hidden
    with pytest.raises(InvalidTask):
        nameless.enqueue()
    assert defined.charge.plan is plan
    monkeypatch.setattr(defined, "named_later", nameless, raising=False)
    assert control.job(nameless.enqueue().id).task == f"{MODULE}.named_later"


def test_a_task_keeps_its_name_while_a_test_has_patched_it(configure):
    charge = defined.charge
    with mock.patch.object(defined, "charge"):
        result = charge.enqueue()
    assert control.job(result.id).task == f"{MODULE}.charge"


@pytest.mark.parametrize("name", ["this.s", "antigravity.geohash", "test.autotest.x", "unittest.__main__.main", ".a.b"])
def test_a_name_never_imports_a_program(configure, name):
    with pytest.raises(UnknownTask):
        find_task(name)
    assert name.rpartition(".")[0] not in sys.modules


def test_none_chooses_no_queue_and_no_priority(configure):
    configure(DEFAULTS={"queue_name": "usual"})
    job = control.job(task(defined.charge.func, queue_name=None, priority=None).enqueue().id)
    assert (job.lane.queue, job.priority) == ("usual", 0)


def test_djangos_decorator_works_in_an_app_with_a_standard_modules_name(project):
    (project.folder / "profile" / "tasks").mkdir(parents=True)
    project.write("profile/__init__.py", "")
    project.write("profile/tasks/__init__.py", "from .send import later, send")
    project.write(
        "profile/tasks/send.py",
        "import django\nfrom importlib import import_module\n"
        "task = import_module('django.tasks' if django.VERSION >= (6,) else 'django_tasks').task\n"
        "@task(queue_name=None)\ndef send(): return 'sent'\ndef tidy(): return 'tidied'\nlater = task(tidy)\n",
    )
    project.configure(
        "INSTALLED_APPS += ['profile']\nTASKS = {'default': {'BACKEND': 'django_async_background.BackgroundBackend'}}\n"
        "BACKGROUND['JOBS'] = {'entry': {'task': 'profile.tasks.send', 'cron': '@yearly'}}"
    )
    project.start()
    project.python(
        "from django_async_background import enqueue, wait\nfrom profile.tasks import later, send\n"
        "print([wait(enqueue(each), 30).return_value for each in (send, later, 'profile.tasks.send', 'entry')])"
    ).wait_for("['sent', 'tidied', 'sent', 'sent']")
