"""Listing jobs page by page, on both stores."""

import base64
import time

import pytest

from django_async_background.core.jobs import State
from django_async_background.store.queries import actions, browse
from django_async_background.store.queries.browse import Filter
from tests.store.driver import HOUR, failed, ids, succeeded


def pages(queue, limit, /, **where):
    cursor = None
    for _ in range(1000):
        jobs, cursor = browse.page(queue.store, Filter(**where), limit, cursor)
        assert len(jobs) <= limit
        yield ids(jobs)
        if cursor is None:
            return
    raise AssertionError("The pages never end.")


def listed(queue, limit=3, /, **where):
    return [job_id for page in pages(queue, limit, **where) for job_id in page]


@pytest.fixture
def everything(queue):
    """Jobs in every state, many of them with the same time, in the order in which they are to be listed."""
    done = queue.add_many(4, task="a") + queue.add_many(3, task="b", queue="mail")
    queue.run()
    broken = queue.add_many(2, task="a", queue="mail")
    queue.finish(*map(failed, queue.claim(worker=2)))
    queue.pass_time(10 * HOUR)
    running, *held = queue.add_many(3, task="b", gate="g", max_running=1)
    queue.claim()
    later, sooner = queue.add_many(3, task="a", delay=2 * HOUR), queue.add_many(3, task="b", delay=HOUR)
    blocked = queue.add_many(2, after=(running,))
    ready = queue.add_many(4, task="a") + queue.add_many(2, task="b")
    urgent, mail = queue.add_many(3, priority=1), queue.add_many(2, task="b", queue="mail")
    actions.cancel(queue.store, cancelled := [queue.add()])
    return [*blocked, *sooner, *later, *held, *urgent, *ready, *mail, running, *cancelled, *broken[::-1], *done[::-1]]


def test_pages_of_any_size_list_each_job_once_in_order(queue, everything):
    for limit in (1, 2, 5, len(everything), 100):
        assert listed(queue, limit) == everything
    assert len(list(pages(queue, len(everything)))) == 1
    assert sum(browse.count(queue.store, state) for state in State) == len(everything)
    assert browse.count(queue.store, State.READY, cap=4) == 4


@pytest.mark.parametrize("scan_limit", [2, browse.SCAN_LIMIT])
def test_filters_find_the_same_jobs_however_far_a_page_may_look(queue, everything, scan_limit, monkeypatch):
    monkeypatch.setattr(browse, "SCAN_LIMIT", scan_limit)
    jobs, now = [queue.get(job_id) for job_id in everything], time.time()

    def at(job):
        return job.finished or job.started or job.due

    for where, test in [
        ({"states": (State.FAILED, State.HELD)}, lambda job: job.state in ("failed", "held")),
        ({"task": "b"}, lambda job: job.task == "b"),
        ({"queue": "mail"}, lambda job: job.lane.queue == "mail"),
        ({"task": "a", "queue": "mail"}, lambda job: (job.task, job.lane.queue) == ("a", "mail")),
        ({"worker": 2}, lambda job: job.worker == 2),
        ({"exception": "builtins.ValueError"}, lambda job: job.state == "failed"),
        ({"search": "BOO"}, lambda job: job.state == "failed"),
        ({"search": everything[9][:24]}, lambda job: job.id == everything[9]),
        ({"since": now - HOUR}, lambda job: at(job) > now - HOUR),
        ({"since": now - 11 * HOUR, "until": now + 1.5 * HOUR}, lambda job: at(job) < now + 1.5 * HOUR),
        ({"enqueued_before": now - HOUR}, lambda job: job.enqueued < now - HOUR),
    ]:
        expected = ids(filter(test, jobs))
        assert expected
        assert listed(queue, **where) == expected, where


def test_a_search_is_text_and_not_a_pattern(queue):
    job_id = queue.add()
    queue.run(lambda job: failed(job)._replace(traceback="ValueError: 100% of a_b!"))
    for search in ("0% of", "a_b!", "%"):
        assert listed(queue, search=search) == [job_id]
    for search in ("1%b", "1_0", "' OR 1=1 --", ":now"):
        assert listed(queue, search=search) == []


def test_jobs_that_move_between_pages_are_not_missed(queue):
    added, seen = queue.add_many(9), set()
    for page in pages(queue, 2):
        seen.update(page)
        queue.finish(*map(succeeded, queue.claim(3)))
    assert seen == set(added)


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[1]", b'["3", "x"]', b'["3", 1e999, 1]', b'["3", [], 1]', b"[" * 9999]
)
def test_a_made_up_cursor_is_refused(sqlite_store, content):
    with pytest.raises(ValueError, match="cursor"):
        browse.page(sqlite_store, Filter(), 1, base64.urlsafe_b64encode(content).decode() or "!")


def test_a_job_that_moves_on_while_a_page_is_read_is_listed_once(queue, monkeypatch):
    job_id, read = queue.add(), browse._read_merged

    def read_and_run(*args):
        found = read(*args)
        if found.rows:
            queue.run()
        return found

    monkeypatch.setattr(browse, "_read_merged", read_and_run)
    assert [(job.id, job.state) for job in browse.page(queue.store, browse.Filter(), 10).jobs] == [
        (job_id, "succeeded")
    ]


def test_a_task_suffix_matches_whole_parts_in_any_case(queue):
    names = ["écho_all", "shop.écho_all", "shop.éCHO_All", "shop.réécho_all", "shop.écho-all", "all"]
    added = [queue.add(task=name) for name in names]
    assert list(pages(queue, 10, task_suffix="écho_ALL")) == [added[:3]]
