from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from django_async_background import Retry, control, current_job, steps, testing
from django_async_background.store.selection import get_store
from tests.app.models import Counter
from tests.either_store import only_sqlite
from tests.steps.inline import begin_shutdown, error, start, state, value

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def users(db):
    joined = [NOON + timedelta(microseconds=each) for each in (2, 1, 2, 1, 3)]
    return User.objects.bulk_create(
        User(username=name, date_joined=at) for name, at in zip("abcde", joined, strict=True)
    )


def stopping_after_each(items, **options):
    """A job, and the list of what it has seen."""
    seen = []

    def job():
        for item in steps.each("loop", items(), **options):
            seen.append(item)
            begin_shutdown()

    return job, seen


def test_a_clean_stop_repeats_no_item_and_progress_is_reported(worker):
    job, seen = stopping_after_each(lambda: list("abcdefg"), batch_size=3)
    result = start(job)
    worker.run_one()
    worker.run_one()
    assert control.job(result.id).progress == (2, 7, "loop")
    assert worker.run() == 5
    assert (seen, control.job(result.id).progress) == (list("abcdefg"), (7, 7, "loop"))


def test_an_error_repeats_only_the_item_in_hand_and_not_its_finished_steps(worker):
    seen = []

    def job():
        for outer in steps.each("outer", "ab".partition("b")[:2]):
            for inner in steps.each("inner", range(3)):
                assert steps.run("label", lambda *item: seen.append(item) or list(item), outer, inner) == [outer, inner]
                if (outer, inner, current_job().attempt) == ("b", 1, 1):
                    raise Retry(0)
        return steps.run("label", str, "after")

    assert value(worker.call(job)) == "after"
    assert seen == [(outer, inner) for outer in "ab" for inner in range(3)]
    assert worker.queue.rows("steps") == 2


def test_an_async_loop_resumes_and_its_items_own_their_steps(worker, users):
    seen = []

    async def job():
        async for user in steps.aeach("loop", User.objects, batch_size=2):
            seen.append(await steps.arun("name", str, user))
            await steps.asleep("pause", "1h")

    result = worker.call(job)
    for _ in users:
        worker.pass_time(3600)
        worker.run()
    assert (state(result), "".join(seen)) == ("succeeded", "aabbccddee")


def test_a_step_after_a_break_is_outside_the_loop(worker):
    calls = []

    def job():
        for number in steps.each("loop", range(5)):
            if number == current_job().attempt:
                break
        steps.run("after", calls.append, "after")
        if current_job().attempt == 1:
            raise Retry(0)

    value(worker.call(job))
    assert calls == ["after"]


def test_an_item_whose_body_catches_the_exit_is_not_done(worker):
    seen = []

    def job():
        for _ in steps.each("loop", [1]):
            with suppress(BaseException):
                seen.append(steps.receive("answer"))

    steps.send(worker.call(job), "answer", 42)
    worker.run()
    assert seen == [42]


@only_sqlite
@pytest.mark.parametrize(
    ("rows", "order_by", "expected"),
    [
        (lambda: User.objects.order_by("pk"), (), "abcde"),
        (lambda: User.objects.all(), "-pk", "edcba"),
        (lambda: User.objects.all(), "date_joined", "bdace"),
        (lambda: User.objects.all(), ["-date_joined", "-username"], "ecadb"),
        (lambda: User.objects.values("pk", "username"), (), "abcde"),
        (lambda: User.objects.values(), "date_joined", "bdace"),
        (lambda: User.objects.values_list("username", "id", named=True), "-id", "edcba"),
        (lambda: User.objects.filter(groups__name__in=["x", "y"]).prefetch_related("groups"), (), "bc"),
        (lambda: User.objects.none(), (), ""),
    ],
)
def test_a_queryset_resumes_in_its_order(worker, users, rows, order_by, expected):
    for name in "xy":
        Group.objects.create(name=name).user_set.set(users[1:3])
    job, seen = stopping_after_each(rows, order_by=order_by, batch_size=3)
    value(worker.call(job))
    assert "".join(row["username"] if isinstance(row, dict) else row.username for row in seen) == expected


@only_sqlite
def test_a_queryset_is_read_in_batches_and_its_rows_may_be_deleted(worker, users):
    with CaptureQueriesContext(connection) as queries:
        keys = User.objects.values_list("pk", flat=True)
        result = worker.call(lambda: [int(key) for key in steps.each("keys", keys, batch_size=2)])
    assert value(result) == [user.pk for user in users]
    assert [query["sql"].endswith("LIMIT 2") for query in queries] == [False, True, True, True, True]
    assert (
        len(value(worker.call(lambda: [user.delete()[0] for user in steps.each("all", User.objects, batch_size=2)])))
        == 5
    )


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ({1, 2}, {}, "not set. Pass a list that is the same on every attempt"),
        (iter([]), {}, "not list_iterator"),
        ("text", {}, "not str"),
        ([1], {"order_by": "pk"}, "order_by is for a queryset"),
        ([1], {"batch_size": 0}, "batch_size must be"),
        (User.objects.all()[:3], {}, "cannot resume a slice"),
        (User.objects.union(User.objects.all()), {}, "or a union"),
        (User.objects.reverse(), {}, "reversed queryset"),
        (User.objects.order_by("email"), {}, "would ignore this queryset's order_by"),
        (User.objects, {"order_by": "last_login"}, "can be NULL"),
        (User.objects, {"order_by": "groups"}, "'groups' is not one"),
        (User.objects, {"order_by": "groups__name"}, "'groups__name' is not one"),
        (User.objects.values("email"), {}, "needs 'id' in each row"),
        (User.objects.values_list("pk", flat=True), {"order_by": "email"}, "needs 'email' in each row"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_items_that_could_not_be_resumed_are_refused(items, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        steps.each("loop", items, **options)


def test_different_rows_with_one_key_are_refused(users):
    users[0].groups.set(Group.objects.create(name=name) for name in "xy")
    with pytest.raises(ValueError, match="one row for each primary key"):
        list(steps.each("loop", User.objects.values("pk", "groups__name")))


@only_sqlite
@pytest.mark.parametrize("later", [[2, 3], [3, 1, 2], []])
def test_a_list_whose_finished_items_have_changed_fails_instead_of_skipping(worker, later):
    job, seen = stopping_after_each(lambda: [1, 2, 3] if current_job().attempt == 1 else later)
    assert "cannot resume, because its finished items have changed" in error(worker.call(job))
    assert seen == [1]


@only_sqlite
def test_a_list_may_change_after_its_finished_items_and_the_item_in_hand_keeps_no_steps(worker):
    seen = []

    def job():
        for item in steps.each("loop", [1, 2] if current_job().attempt == 1 else [1, 5, 6]):
            seen.append(steps.run("same", int, item))
            if item == 2:
                raise Retry(0)

    value(worker.call(job))
    assert seen == [1, 2, 5, 6]


@only_sqlite
def test_a_loop_does_not_resume_in_another_order(worker, users):
    def job():
        for _ in steps.each("loop", User.objects, order_by="pk" if current_job().attempt == 1 else "-pk"):
            begin_shutdown()

    assert "was begun in another order" in error(worker.call(job))


@only_sqlite
def test_an_item_costs_one_write_and_a_loop_one_sync(worker, monkeypatch):
    monkeypatch.setattr("django_async_background.steps.journal.SYNC_INTERVAL", 3600)
    monkeypatch.setattr("django_async_background.steps.exits.CHECK_INTERVAL", 3600)
    store, used = get_store(), []

    def note(name, original):
        def method(*args, **kwargs):
            if current_job():
                used.append("sync" if kwargs.get("durable") else name)
            return original(*args, **kwargs)

        return method

    for name in ("read", "write", "call"):
        monkeypatch.setattr(store, name, note(name, getattr(store, name)))
    worker.call(lambda: None)
    assert used == []
    worker.call(lambda: [steps.run("x", int) for _ in range(3)])
    assert used == ["read", "read", "sync", "sync", "sync"]
    used.clear()
    worker.call(lambda: sum(steps.each("x", range(3))))
    assert used == ["read", "read", "read", "call", "call", "call", "call", "sync"]


keys = st.integers(1, 30)
changes = st.lists(st.tuples(st.sampled_from(["add", "delete", "hide"]), keys), max_size=3)
endings = st.sampled_from(["go on", "go on", "stop", "raise"])


@settings(max_examples=40)
@given(
    first=st.sets(keys, max_size=12),
    turns=st.lists(st.tuples(changes, endings), max_size=15),
    order_by=st.sampled_from(["pk", "-pk", "value", "-value"]),
    batch_size=st.integers(1, 5),
)
def test_rows_that_come_go_and_change_make_a_loop_neither_skip_nor_repeat_others(
    db, first, turns, order_by, batch_size
):
    def row(key):
        return Counter(pk=key, value=key % 3)

    Counter.objects.all().delete()
    Counter.objects.bulk_create(map(row, first))
    done, touched, turns = [], set(), list(turns)

    def job():
        for counter in steps.each(
            "loop", Counter.objects.filter(value__gte=0), order_by=order_by, batch_size=batch_size
        ):
            changes, ending = turns.pop() if turns else ([], "go on")
            for change, key in changes:
                if change == "add":
                    Counter.objects.bulk_create([row(key)], ignore_conflicts=True)
                    continue
                touched.add(key)
                found = Counter.objects.filter(pk=key)
                found.delete() if change == "delete" else found.update(value=-1)
            if ending == "raise":
                raise Retry(0)
            done.append(counter.pk)
            if ending == "stop":
                begin_shutdown()

    result = start(job)
    testing.drain()
    value(result)
    sign = -1 if order_by.startswith("-") else 1
    assert done == sorted(set(done), key=lambda key: (sign * (key % 3 if "value" in order_by else key), key))
    assert first - touched <= set(done)


@pytest.mark.parametrize("collect", [list, sorted])
def test_collecting_a_loops_items_is_refused_in_a_job(worker, collect):
    def gather():
        return collect(steps.each("loop", [1, 2]))

    result = worker.call(gather)
    assert error(result).startswith("RuntimeError: Collecting the items of step 'loop' would mark them all done")
    assert control.steps(control.job(result.id)).total == 0
    assert list(gather()) == [1, 2]
