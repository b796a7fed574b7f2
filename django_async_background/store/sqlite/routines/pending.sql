-- Storing jobs as pending, and releasing them. See store/queries/pending.py.

CREATE VIEW stage_jobs (batch, state, owner, step, receipt, is_first, jobs, now) AS SELECT 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER stage_jobs_body INSTEAD OF INSERT ON stage_jobs
BEGIN
    SELECT RAISE(ABORT, 'a worker has discarded these jobs, because their process seemed to have died')
    WHERE NOT new.is_first AND NOT EXISTS (SELECT 1 FROM pending_batches WHERE id = new.batch AND state = 'staging');
    INSERT INTO pending_batches VALUES (new.batch, new.state, new.owner, new.step, new.now, new.receipt)
    ON CONFLICT DO UPDATE SET state = new.state, owner = new.owner, written = new.now;
    INSERT INTO stage_job
    SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,
        new.batch
    FROM jsonb_each(new.jobs);
END;

CREATE VIEW stage_job (id, task, lane, priority, spec, payload, enqueued, constraints, batch) AS
SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER stage_job_body INSTEAD OF INSERT ON stage_job
BEGIN
    INSERT INTO jobs (id, task, lane, priority, spec, payload, enqueued, due, state, constraints, batch) VALUES (
        new.id, new.task, new.lane, new.priority, new.spec, iif(octet_length(new.payload) <= 2000, new.payload, NULL),
        new.enqueued, new.enqueued, 'pending', new.constraints, new.batch
    );
    INSERT INTO payloads SELECT last_insert_rowid(), new.payload WHERE octet_length(new.payload) > 2000;
END;

-- Record that the batch has committed, and release its first `count` jobs. The batch goes with its last job.
CREATE VIEW release_jobs (batch, count, now) AS SELECT 0, 0, 0;
CREATE TRIGGER release_jobs_body INSTEAD OF INSERT ON release_jobs
WHEN (SELECT state FROM pending_batches WHERE id = new.batch) IN ('prepared', 'committed')
BEGIN
    INSERT INTO release_up_to
    SELECT new.batch, max(seq), new.now
    FROM (SELECT seq FROM jobs WHERE batch = new.batch ORDER BY seq LIMIT new.count);
    DELETE FROM pending_batches WHERE id = new.batch AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = new.batch);
    UPDATE pending_batches SET state = 'committed' WHERE id = new.batch;
END;

CREATE VIEW release_up_to (batch, last_seq, now) AS SELECT 0, 0, 0;
CREATE TRIGGER release_up_to_body INSTEAD OF INSERT ON release_up_to
BEGIN
    UPDATE jobs SET state = 'ready', batch = NULL, due = new.now
    WHERE batch = new.batch AND seq <= new.last_seq AND constraints IS NULL;
    INSERT INTO release_job
    SELECT seq, id, task, lane, priority, spec, arguments, enqueued, constraints, linked, new.now
    FROM jobs_with_payload WHERE batch = new.batch AND seq <= new.last_seq ORDER BY seq;
END;

-- A job with constraints is added afresh. Any dependents and messages that it has gained move to the job that results.
CREATE VIEW release_job (seq, id, task, lane, priority, spec, payload, enqueued, constraints, linked, now) AS
SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER release_job_body INSTEAD OF INSERT ON release_job
BEGIN
    UPDATE jobs SET linked = 0 WHERE seq = new.seq AND new.linked;
    DELETE FROM jobs WHERE seq = new.seq;
    INSERT INTO add_job VALUES (
        new.id, new.task, new.lane, new.priority, new.spec, new.payload, new.enqueued, new.constraints, new.now
    );
    INSERT INTO move_dependents
    SELECT new.id, coalesce((SELECT jobs.id FROM aliases JOIN jobs ON seq = job WHERE aliases.id = new.id), new.id)
    WHERE new.linked;
END;

CREATE VIEW move_dependents (old_parent, parent) AS SELECT 0, 0;
CREATE TRIGGER move_dependents_body INSTEAD OF INSERT ON move_dependents
BEGIN
    UPDATE jobs SET linked = 1 WHERE id = new.parent;
    UPDATE messages SET recipient = new.parent WHERE recipient = new.old_parent;
    UPDATE OR REPLACE edges SET parent = new.parent WHERE parent = new.old_parent AND parent <> new.parent;
END;
