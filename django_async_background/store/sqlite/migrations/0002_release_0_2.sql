-- Format 2.

-- `PRAGMA user_version` stays 1: it names the oldest format whose release can still enqueue.
CREATE TABLE versions (format INTEGER NOT NULL, routines INTEGER NOT NULL);
INSERT INTO versions VALUES (0, 0);

ALTER TABLE jobs RENAME COLUMN parting TO exit_reason;
-- Seconds that the job has been put off since its last attempt, because workers did not have the code for it.
ALTER TABLE jobs ADD COLUMN deferred REAL NOT NULL DEFAULT 0;

ALTER TABLE tallies RENAME TO stats;
ALTER TABLE reviews RENAME TO dependents_to_resolve;

-- The claim number of the last worker that promoted jobs. A 0.1.0 worker still reads `stirred_by`.
ALTER TABLE meta ADD COLUMN promoted_by INTEGER;

UPDATE workers SET info = json_set(info, '$.format', 1);

-- Each job starts under its own limits, so a gate keeps only the counts that its jobs share. `period` is the
-- longest among its waiting jobs, and says how long a start is remembered.
ALTER TABLE starts ADD COLUMN started REAL NOT NULL DEFAULT 0;
UPDATE starts SET started = expires - coalesce((SELECT period FROM gates WHERE name = gate), 0);
CREATE INDEX starts_in_window ON starts (gate, started);
CREATE INDEX starts_by_time ON starts (started);

ALTER TABLE gates DROP COLUMN room;
ALTER TABLE gates DROP COLUMN max_running;
ALTER TABLE gates DROP COLUMN rate;
ALTER TABLE gates ADD COLUMN checked REAL NOT NULL DEFAULT 0;  -- when its jobs were last admitted
ALTER TABLE gates ADD COLUMN next_room REAL;  -- when a rate next lets one of its waiting jobs start
UPDATE gates SET check_at = 0;

-- The jobs of a gate that have the same limits and the same lane. They are admitted together.
ALTER TABLE jobs ADD COLUMN cohort TEXT AS (
    iif(gate IS NULL, NULL, concat(max_running, '/', rate, '/', period, '/', lane))
);

-- Twins fold only within one queue, so several queues can have the same key.
DROP INDEX jobs_foldable;
CREATE INDEX jobs_foldable ON jobs (fold_key) WHERE fold_key IS NOT NULL;

-- Parents with more dependents than one write should update. The edges from `next_child` on still need `outcome`.
CREATE TABLE edges_to_update (
    parent TEXT PRIMARY KEY,
    outcome TEXT NOT NULL,
    next_child INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- See store/queries/pending.py.
CREATE TABLE pending_batches (
    id INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    owner INTEGER NOT NULL DEFAULT 0,  -- the token of the process that writes it; no process has 0
    step INTEGER NOT NULL,  -- how many of its jobs one write can safely handle
    written REAL NOT NULL,
    receipt TEXT  -- JSON: how to ask the main database whether the transaction committed
);
ALTER TABLE jobs ADD COLUMN batch INTEGER;  -- set while the job is pending, and only then
ALTER TABLE jobs ADD COLUMN constraints TEXT;  -- JSON, kept until the job is released and they are applied
CREATE INDEX jobs_pending ON jobs (batch, seq) WHERE batch IS NOT NULL;

-- When an operator asked for the job to be cancelled. It stays if the job finishes anyway.
ALTER TABLE jobs ADD COLUMN cancel_requested REAL;
-- Lists the exception classes in use, so that a short name can be resolved.
CREATE INDEX jobs_by_exception ON jobs (exception) WHERE exception IS NOT NULL;

-- See store/queries/action_plans.py.
CREATE TABLE action_plans (
    id INTEGER PRIMARY KEY,
    created REAL NOT NULL,
    step INTEGER NOT NULL DEFAULT 0,  -- how often `body` has changed
    body TEXT NOT NULL,  -- JSON
    changed INTEGER NOT NULL DEFAULT 0,
    asked_to_stop INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE planned_jobs (
    plan INTEGER NOT NULL,
    job INTEGER NOT NULL,  -- only orders the jobs, because a seq can be reused
    job_id TEXT NOT NULL,
    flags INTEGER NOT NULL,
    PRIMARY KEY (plan, job)
) WITHOUT ROWID;

-- Workers that have given up their numbers and are finishing their jobs. A row can outlast its session.
CREATE TABLE finishing_workers (session INTEGER PRIMARY KEY, info TEXT NOT NULL);

ALTER TABLE jobs ADD COLUMN schedule TEXT;  -- the schedule that the job is a run of
UPDATE jobs SET schedule = schedules.name FROM schedules WHERE jobs.id = schedules.last_job;
CREATE INDEX jobs_by_schedule ON jobs (schedule, seq) WHERE schedule IS NOT NULL;
ALTER TABLE schedules ADD COLUMN last_finished REAL;  -- when the run of `last_outcome` ended
UPDATE schedules SET last_finished = (SELECT finished FROM jobs WHERE id = last_job);

-- `expires` is cleared when the job first runs. A blocked job gets it from `expires_after` when it comes due.
ALTER TABLE jobs ADD COLUMN expires REAL;
ALTER TABLE jobs ADD COLUMN expires_after REAL;
CREATE INDEX jobs_expiring ON jobs (expires) WHERE expires IS NOT NULL AND finished IS NULL;
-- Claims and admissions step over expired jobs without reading their rows.
DROP INDEX jobs_ready;
CREATE INDEX jobs_ready ON jobs (lane, rank, due, seq, expires) WHERE state = 'ready';
DROP INDEX jobs_at_gate;
CREATE INDEX jobs_at_gate ON jobs (gate, cohort, state, rank, due, seq, expires)
WHERE gate IS NOT NULL AND state IN ('ready', 'held');
-- Lets a claim find the best jobs among very many lanes. It leaves out the default lanes, so most jobs do not pay for it.
CREATE INDEX jobs_across_lanes ON jobs (substr(lane, 1, 1), rank, due, seq)
WHERE state = 'ready' AND substr(lane, 2) <> '+0000default';

-- Where to look for jobs while a lane or a gate has very many expired ones. See store/queries/expiry.py.
CREATE TABLE live_ranges (name TEXT PRIMARY KEY, ranges TEXT NOT NULL, until REAL NOT NULL) WITHOUT ROWID;
-- JSON: the job to add if this one ends without success. See `handler_row` in store/encoding.py.
ALTER TABLE jobs ADD COLUMN on_failure TEXT;
CREATE TABLE handlers_to_add (id TEXT PRIMARY KEY, ended_id TEXT NOT NULL, job TEXT NOT NULL) WITHOUT ROWID;
-- Jobs that ended outside an attempt, so that no worker has logged them or sent `task_finished`.
CREATE TABLE unannounced (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE);

-- See store/queries/steps.py.
CREATE TABLE steps (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    started REAL NOT NULL,
    finished REAL,
    until REAL,  -- when a sleep or a timeout ends
    value TEXT,
    PRIMARY KEY (job, key)
) WITHOUT ROWID;
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    recipient TEXT NOT NULL,  -- an id, because a pending job gets a new seq when it is released
    name TEXT NOT NULL,
    sent REAL NOT NULL,
    payload TEXT  -- NULL once received. The row stays, so that a repeated send is recognised.
);
CREATE INDEX messages_by_recipient ON messages (recipient);
CREATE INDEX messages_unread ON messages (recipient, name, sent, id) WHERE payload IS NOT NULL;
ALTER TABLE edges ADD COLUMN awaited INTEGER NOT NULL DEFAULT 0;  -- 0 for `after`, 1 for `steps.wait`, 2 for both
ALTER TABLE jobs ADD COLUMN waits_for TEXT;  -- JSON: the step at which the job last put itself back
-- Only the attempts after this many count as interruptions or deaths in a row.
ALTER TABLE jobs ADD COLUMN streak_start INTEGER NOT NULL DEFAULT 0;

-- See store/queries/stats.py.
ALTER TABLE stats ADD COLUMN latest TEXT NOT NULL DEFAULT '';
-- Only store/queries/backlog.py spells the state this way, so no other query is planned with this index.
CREATE INDEX jobs_held ON jobs (lane, due) WHERE '' || state = 'held';
CREATE INDEX jobs_deferred ON jobs (task) WHERE deferred > 0 AND finished IS NULL;

-- The unpinned schedules that each worker has in its registry.
CREATE TABLE watchers (schedule TEXT NOT NULL, worker INTEGER NOT NULL, PRIMARY KEY (schedule, worker)) WITHOUT ROWID;
