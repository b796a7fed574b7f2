"""Any series of operations leaves a store as it leaves the model."""

import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from django_async_background.core import outcomes
from django_async_background.core.jobs import Ending, Outcome, State
from django_async_background.store.base import Tick
from django_async_background.store.queries import actions, browse, pauses, pruning, schedules, steps
from tests.store.driver import HOUR, failed, new_job, retried, succeeded
from tests.store.model import Model

QUEUES = {1: ("a", "b"), 2: ("b",)}
COARSE = dict.fromkeys(["scheduled", "held", "ready"], "waiting")
STEP = 0.001
STEPS_AND_UNREAD = "SELECT (SELECT count(*) FROM steps), (SELECT count(payload) FROM messages)"

places = st.integers(0, 30)
job_options = st.tuples(
    st.fixed_dictionaries({"queue": st.sampled_from("ab"), "priority": st.integers(0, 2), "is_async": st.booleans()}),
    st.sampled_from([{"delay": 0}, {"delay": 0}, {"delay": HOUR}]),
    st.sampled_from(
        [
            {},
            *({"gate": "few", "max_running": most} for most in (1, 2)),
            *({"gate": "rated", "rate": most, "period": 2 * HOUR} for most in (2, 3)),
        ]
    ),
).map(lambda parts: {name: value for part in parts for name, value in part.items()})
folding = st.sampled_from([{}, {"fold_key": "unique"}, {"fold_key": "burst", "delay": HOUR, "longest_delay": HOUR}])
endings = st.sampled_from(
    [succeeded, failed, retried, lambda job: retried(job, HOUR), lambda job: outcomes.cut_off(job, None, 0)]
)
waits = st.sampled_from([("sleep", HOUR), ("receive", None), ("receive", HOUR), ("wait", None), ("wait", HOUR)])


class Machine(RuleBasedStateMachine):
    def __init__(self, queue):
        super().__init__()
        self.queue, self.model, self.ids, self.running, self.ended = queue, Model(), [], [], []
        self.staged = []
        queue.empty()
        schedules.register(queue.store, [("s", "timing", 1.0)])
        for number, queues in QUEUES.items():
            queue.session(number, queues)

    def pick(self, place):
        return self.ids[-1 - place % len(self.ids)]

    def store(self, job):
        surviving_id = self.model.add(job).new.id
        assert self.queue.store.add([job]).get(job.id, job.id) == surviving_id
        self.ids.append(job.id)

    @initialize(jobs=st.lists(job_options, min_size=6, max_size=10))
    def begin_busy(self, jobs):
        for options in jobs:
            self.add(options, {})
            self.model.now += STEP
        self.claim(1, 2, 2)

    @rule(options=job_options, fold=folding)
    def add(self, options, fold):
        self.store(new_job(len(self.ids), **options | fold))

    @rule(jobs=st.lists(st.tuples(job_options, folding), min_size=1, max_size=3))
    def stage(self, jobs):
        staged = [new_job(len(self.ids), **options | fold) for options, fold in jobs]
        self.staged.append((self.queue.stage(*staged), staged))

    @precondition(lambda self: self.staged)
    @rule(place=places, commits=st.booleans())
    def end_transaction(self, place, commits):
        batch, jobs = self.staged.pop(place % len(self.staged))
        if not commits:
            batch.roll_back()
            return
        folds = batch.commit()
        for job in jobs:
            assert folds.get(job.id, job.id) == self.model.add(job).new.id
            self.ids.append(job.id)

    @rule(options=job_options, parents=st.lists(places, min_size=1, max_size=3), regardless=st.booleans())
    def add_dependent(self, options, parents, regardless):
        self.store(new_job(**options, after=tuple(map(self.pick, parents)), regardless=regardless))

    @rule(options=job_options, fold=folding, ahead=st.sampled_from([1, 1, 0, 2]))
    def offer_tick(self, options, fold, ahead):
        job, number = new_job(**options | fold), self.model.ticks + ahead
        self.queue.store.fire([Tick("s", number, 1.0, job)])
        self.model.fire(number, job)
        self.ids += [job.id] if job.id in self.model.jobs else []

    @rule()
    def settle(self):
        self.queue.settle()
        self.model.settle()

    @rule(worker=st.sampled_from([1, 1, 2]), threads=st.integers(0, 3), coroutines=st.integers(0, 3))
    def claim(self, worker, threads, coroutines):
        self.settle()
        model, free, got = self.model, {False: threads, True: coroutines}, []

        def own_limit(claimed):
            constraints = model.jobs[claimed.id].new.constraints
            return constraints.max_running or constraints.rate or 0

        # The jobs of one claim start together, so any order in which each was under its own limit will do.
        for claimed in sorted(self.queue.claim(threads, coroutines, worker=worker), key=own_limit):
            job = model.jobs[claimed.id]
            assert model.can_start(job, QUEUES[worker])
            assert claimed.payload == job.payload
            model.start(job)
            free[job.lane.is_async] -= 1
            got.append(job)
            self.running.append(claimed)
        assert min(free.values()) >= 0
        for left in model.jobs.values():
            if model.can_start(left, QUEUES[worker]):
                assert not free[left.lane.is_async]
                rivals = [job for job in got if job.lane.is_async == left.lane.is_async]
                assert all((-job.priority, job.due) <= (-left.priority, left.due + STEP / 2) for job in rivals)

    @precondition(lambda self: self.running)
    @rule(place=places, ending=endings)
    def finish(self, place, ending):
        self.settle()
        outcome = ending(self.running.pop(place % len(self.running)))
        self.queue.finish(outcome)
        self.model.end(self.model.jobs[outcome.job.id], outcome.state, outcome.delay)
        self.model.settle()
        self.ended.append(outcome.job)

    @precondition(lambda self: self.ended)
    @rule(place=places, ending=endings)
    def finish_late(self, place, ending):
        self.queue.finish(ending(self.ended[place % len(self.ended)]))
        self.model.settle()

    @precondition(lambda self: self.running)
    @rule(place=places, receives=st.booleans())
    def save_step(self, place, receives):
        claimed, store = self.running[place % len(self.running)], self.queue.store
        job, message = self.model.jobs[claimed.id], steps.next_message(store, claimed, "go")
        assert bool(message) == bool(job.unread)
        received = message[0] if message and receives else None
        assert steps.save(store, claimed, steps.Step(f"{job.steps}", "run", 0, 0), durable=False, message=received)
        job.steps, job.unread = job.steps + 1, job.unread - bool(received)

    @precondition(lambda self: self.ended)
    @rule(place=places)
    def save_step_late(self, place):
        stale = self.ended[place % len(self.ended)]
        assert not steps.save(self.queue.store, stale, steps.Step("late", "run", 0, 0), durable=False)
        steps.await_jobs(self.queue.store, stale, [self.pick(place)])

    @precondition(lambda self: self.running)
    @rule(place=places, wait=waits, others=st.lists(places, min_size=1, max_size=2))
    def suspend(self, place, wait, others):
        self.settle()
        claimed, (kind, delay) = self.running.pop(place % len(self.running)), wait
        job = self.model.jobs[claimed.id]
        if kind == "wait":
            ids = [each for each in map(self.pick, others) if self.model.find(each) is not job]
            steps.await_jobs(self.queue.store, claimed, ids)
            self.model.await_jobs(job, ids)
        waits_for = json.dumps({"kind": kind, "name": "go"})
        self.queue.finish(Outcome(claimed, State.SCHEDULED, Ending.SUSPENDED, delay=delay, waits_for=waits_for))
        self.model.suspend(job, kind, delay)
        self.model.settle()
        self.ended.append(claimed)

    @rule(place=places, in_transaction=st.booleans(), to_a_waiter=st.booleans())
    def send(self, place, in_transaction, to_a_waiter):
        waiters = [job_id for job_id, job in self.model.jobs.items() if job.waits_for and to_a_waiter]
        recipient = waiters[place % len(waiters)] if waiters else self.pick(place)
        message = new_job(recipient=recipient, message="go")
        self.queue.stage(message).commit() if in_transaction else self.queue.store.add([message])
        self.queue.store.add([message])  # The outbox may repeat a write.
        self.model.find(recipient).unread += 1
        self.settle()

    @rule(place=places, action=st.sampled_from(["cancel", "retry", "run_now", "delete"]))
    def act(self, place, action):
        job = self.model.find(self.pick(place))
        getattr(actions, action)(self.queue.store, [job.new.id])
        getattr(self.model, action)(job)
        self.settle()

    @precondition(lambda self: self.running)
    @rule(place=places)
    def cancel_running(self, place):
        self.act(self.ids[::-1].index(self.running[place % len(self.running)].id), "cancel")

    @rule(name=st.sampled_from("ab"), paused=st.sampled_from([False, False, True]))
    def pause(self, name, paused):
        (pauses.pause if paused else pauses.resume)(self.queue.store, name)
        (self.model.paused.add if paused else self.model.paused.discard)(name)

    @rule()
    def pass_an_hour(self):
        self.queue.pass_time(HOUR)
        self.model.now += HOUR

    @precondition(lambda self: self.ended)
    @rule(failures_too=st.booleans())
    def prune(self, failures_too):
        list(pruning.prune(self.queue.store, -HOUR, -HOUR if failures_too else 1000 * HOUR))
        for state in ("failed", "cancelled", "succeeded") if failures_too else ("succeeded",):
            self.model.prune(state)

    @invariant()
    def store_matches_model(self):
        model = self.model
        model.now += STEP
        assert {
            job.id: (COARSE.get(job.state, job.state), job.priority, job.attempt_count, job.cancelling)
            for job in browse.page(self.queue.store, browse.Filter(), 1000).jobs
        } == {
            job_id: (job.state, job.priority, job.attempts, job.cancelling)
            for job_id, job in model.jobs.items()
            if not job.gone
        } | {job.id: ("pending", job.priority, 0, False) for _, jobs in self.staged for job in jobs}
        kept = [job for job in model.jobs.values() if not job.gone]
        assert self.queue.store.read(STEPS_AND_UNREAD) == [
            (sum(job.steps for job in kept), sum(job.unread for job in kept))
        ]
        schedule = schedules.states(self.queue.store)["s"]
        assert (schedule.ticks, schedule.skips) == (model.ticks, model.skips)


def test_a_store_does_what_the_model_does(queue):
    run_state_machine_as_test(lambda: Machine(queue), settings=settings(max_examples=25, stateful_step_count=50))
