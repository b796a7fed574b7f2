-- Format 2.

-- A published table without a primary key refuses updates and deletes, including those below, unless it has this.
ALTER TABLE meta REPLICA IDENTITY FULL;
ALTER TABLE edges REPLICA IDENTITY FULL;
ALTER TABLE starts REPLICA IDENTITY FULL;

-- `meta.version` stays 1: it names the oldest format whose release can still enqueue.
UPDATE meta SET version = 1;
CREATE TABLE versions (format integer PRIMARY KEY, routines integer NOT NULL);
INSERT INTO versions VALUES (0, 0);

ALTER TABLE jobs RENAME COLUMN parting TO exit_reason;
ALTER TABLE jobs ADD COLUMN deferred float8 NOT NULL DEFAULT 0;
ALTER TABLE tallies RENAME TO stats;
ALTER TABLE stats RENAME CONSTRAINT tallies_pkey TO stats_pkey;
ALTER TABLE reviews RENAME TO dependents_to_resolve;
ALTER TABLE dependents_to_resolve RENAME CONSTRAINT reviews_pkey TO dependents_to_resolve_pkey;
ALTER TABLE seats RENAME COLUMN exchanger TO claiming_backend;
ALTER TABLE seats RENAME COLUMN vacant_since TO unlocked_since;

UPDATE workers SET info = (info::jsonb || '{"format": 1}')::text;

ALTER TABLE starts ADD COLUMN started float8 NOT NULL DEFAULT 0;
UPDATE starts SET started = expires - coalesce((SELECT period FROM gates WHERE name = gate), 0);
CREATE INDEX starts_in_window ON starts (gate, started);
CREATE INDEX starts_by_time ON starts (started);

-- Nothing reads a gate's `max_running` and `rate` now. They stay because an enqueue that is waiting for this upgrade
-- goes on with the old routine, which writes them.
ALTER TABLE gates DROP COLUMN room, ADD COLUMN checked float8 NOT NULL DEFAULT 0;
UPDATE gates SET check_at = 0;

DROP INDEX jobs_foldable;
CREATE INDEX jobs_foldable ON jobs (fold_key) WHERE fold_key IS NOT NULL;

DROP INDEX edges_by_parent;
CREATE INDEX edges_by_parent ON edges (parent, child);
CREATE TABLE edges_to_update (
    parent text COLLATE "C" PRIMARY KEY,
    outcome text NOT NULL,
    next_child bigint NOT NULL DEFAULT 0
);

CREATE TABLE pending_batches (
    id bigint PRIMARY KEY,
    state text NOT NULL,
    owner bigint NOT NULL DEFAULT 0,
    step integer NOT NULL,
    written float8 NOT NULL,
    receipt text
);
ALTER TABLE jobs ADD COLUMN batch bigint, ADD COLUMN constraints text;
CREATE INDEX jobs_pending ON jobs (batch, seq) WHERE batch IS NOT NULL;

ALTER TABLE jobs ADD COLUMN cancel_requested float8;
CREATE INDEX jobs_by_exception ON jobs (exception) WHERE exception IS NOT NULL;

CREATE TABLE action_plans (
    id bigint PRIMARY KEY,
    created float8 NOT NULL,
    step integer NOT NULL DEFAULT 0,
    body text NOT NULL,
    changed bigint NOT NULL DEFAULT 0,
    asked_to_stop bigint NOT NULL DEFAULT 0
);
CREATE TABLE planned_jobs (
    plan bigint NOT NULL,
    job bigint NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    flags integer NOT NULL,
    PRIMARY KEY (plan, job)
);

CREATE TABLE finishing_workers (session integer PRIMARY KEY, info text NOT NULL);

-- A number has at most one session that is not finishing, and any number of sessions that are.
ALTER TABLE seats ADD COLUMN session integer, ADD COLUMN finishing boolean NOT NULL DEFAULT false;
UPDATE seats SET session = number;
ALTER TABLE seats DROP CONSTRAINT seats_pkey, ADD PRIMARY KEY (number, session);

ALTER TABLE jobs ADD COLUMN schedule text COLLATE "C";
UPDATE jobs SET schedule = schedules.name FROM schedules WHERE jobs.id = schedules.last_job;
CREATE INDEX jobs_by_schedule ON jobs (schedule, seq) WHERE schedule IS NOT NULL;
ALTER TABLE schedules ADD COLUMN last_finished float8;
UPDATE schedules SET last_finished = (SELECT finished FROM jobs WHERE id = last_job);

ALTER TABLE jobs ADD COLUMN expires float8, ADD COLUMN expires_after float8, ADD COLUMN on_failure text,
    ADD COLUMN waits_for text, ADD COLUMN streak_start integer NOT NULL DEFAULT 0;
CREATE INDEX jobs_expiring ON jobs (expires) WHERE expires IS NOT NULL AND finished IS NULL;
DROP INDEX jobs_ready;
CREATE INDEX jobs_ready ON jobs (lane, rank, due, seq, coalesce(expires, 'infinity')) WHERE state = 'ready';
DROP INDEX jobs_at_gate;
CREATE INDEX jobs_at_gate ON jobs (
    gate, lane, coalesce(max_running, 0), coalesce(rate, 0), coalesce(period, 0), rank, due, seq,
    coalesce(expires, 'infinity')
) WHERE gate IS NOT NULL AND state IN ('ready', 'held');
CREATE INDEX jobs_across_lanes ON jobs (substr(lane, 1, 1), rank, due, seq)
WHERE state = 'ready' AND substr(lane, 2) <> '+0000default';

CREATE TABLE live_ranges (name text COLLATE "C" PRIMARY KEY, ranges text NOT NULL, until float8 NOT NULL);
CREATE TABLE handlers_to_add (id text COLLATE "C" PRIMARY KEY, ended_id text NOT NULL, job text NOT NULL);
CREATE TABLE unannounced (job bigint PRIMARY KEY);

CREATE TABLE steps (
    job bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    started float8 NOT NULL,
    finished float8,
    until float8,
    value text,
    PRIMARY KEY (job, key)
);
CREATE TABLE messages (
    id text COLLATE "C" PRIMARY KEY,
    recipient text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    sent float8 NOT NULL,
    payload text
);
CREATE INDEX messages_by_recipient ON messages (recipient);
CREATE INDEX messages_unread ON messages (recipient, name, sent, id) WHERE payload IS NOT NULL;
ALTER TABLE edges ADD COLUMN awaited integer NOT NULL DEFAULT 0;

ALTER TABLE stats ADD COLUMN latest text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX jobs_held ON jobs (lane, due) WHERE '' || state = 'held';
CREATE INDEX jobs_deferred ON jobs (task) WHERE deferred > 0 AND finished IS NULL;

-- A worker's latest answer to a process that cannot listen for it. See ../vitals.py.
ALTER TABLE seats ADD COLUMN vitals text, ADD COLUMN answers bigint NOT NULL DEFAULT 0;

CREATE TABLE watchers (schedule text COLLATE "C" NOT NULL, worker integer NOT NULL, PRIMARY KEY (schedule, worker));

-- Each change of a job's state adds an entry beside its old ones in these two indexes, so leave room for that.
ALTER INDEX jobs_pkey SET (fillfactor = 30);
ALTER INDEX jobs_by_id SET (fillfactor = 30);
