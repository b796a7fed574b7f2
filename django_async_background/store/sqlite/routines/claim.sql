-- A worker's one write: store its outcomes, promote the jobs that are due, and claim jobs for its free slots.
CREATE VIEW complete_and_claim (now, claim, stats, successes, others, worker, threads, coroutines, queues, routes) AS
SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER complete_and_claim_body INSTEAD OF INSERT ON complete_and_claim
BEGIN
    INSERT INTO add_stats VALUES (new.stats);
    INSERT INTO record_successes VALUES (new.successes);
    INSERT INTO record_attempts VALUES (new.others, new.now);
    INSERT INTO promote_due VALUES (new.now, new.claim);
    INSERT INTO claim VALUES ('s', new.threads, new.now, new.claim, new.worker, new.queues, new.routes);
    INSERT INTO claim VALUES ('a', new.coroutines, new.now, new.claim, new.worker, new.queues, new.routes);
END;

-- Chooses the lanes to claim from. Looking at each of a few lanes is cheap. From 32 lanes on, it takes only the lanes of
-- the best jobs, which it looks for among the first 300. That is more than a worker claims at once. It looks at every
-- lane after all if the worker cannot take enough of those jobs, or if `live_ranges` may hide them from the claim.
CREATE VIEW claim (kind, slots, now, claim, worker, queues, routes) AS SELECT 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER claim_body INSTEAD OF INSERT ON claim
WHEN new.slots > 0 AND EXISTS (SELECT 1 FROM jobs WHERE state = 'ready' AND lane_has_kind(lane, new.kind))
BEGIN
    INSERT INTO claim_from VALUES (
        CASE WHEN NOT EXISTS (SELECT 1 FROM jobs_in_order WHERE kind = new.kind) THEN json_array(default_lane(new.kind))
        ELSE coalesce(
            (SELECT json_group_array(lane) FROM (SELECT lane FROM ready_lanes LIMIT 32) HAVING count(*) < 32),
            (
                SELECT json_insert(json_group_array(DISTINCT lane), '$[#]', default_lane(new.kind)) FROM (
                    SELECT lane FROM (
                        SELECT lane, expires FROM jobs_in_order WHERE kind = new.kind ORDER BY rank, due, seq LIMIT 300
                    ) WHERE (expires IS NULL OR expires > new.now) AND NOT lane_is_paused(lane)
                        AND sqlite_serves(lane, new.queues, new.routes)
                    LIMIT new.slots
                ) HAVING NOT EXISTS (SELECT 1 FROM live_ranges WHERE until > new.now) AND (
                    count(*) = new.slots
                    OR NOT EXISTS (SELECT 1 FROM jobs_in_order WHERE kind = new.kind LIMIT 1 OFFSET 300)
                )
            ),
            (SELECT json_group_array(lane) FROM ready_lanes)
        ) END,
        new.kind, new.slots, new.now, new.claim, new.worker, new.queues, new.routes
    );
END;

CREATE VIEW claim_from (lanes, kind, slots, now, claim, worker, queues, routes) AS SELECT 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER claim_from_body INSTEAD OF INSERT ON claim_from
BEGIN
    -- Each lane is in claim order, so SQLite leaves a lane at the first job that is no better than those it has.
    UPDATE jobs SET state = 'running', started = new.now, worker = new.worker, claim = new.claim,
        fold_key = NULL, progress = NULL
    WHERE seq IN (
        SELECT seq FROM json_each(new.lanes) AS open
        LEFT JOIN live_ranges ON name = open.value AND until > new.now LEFT JOIN json_each(ranges) AS part
        CROSS JOIN jobs ON jobs.lane = open.value AND state = 'ready'
            AND (rank, due) >= (coalesce(part.value ->> 0, -100), coalesce(part.value ->> 1, 0))
            AND rank <= coalesce(part.value ->> 2, 100)
        WHERE lane_kind(open.value) = new.kind AND NOT lane_is_paused(open.value)
            AND sqlite_serves(open.value, new.queues, new.routes) AND (expires IS NULL OR expires > new.now)
        ORDER BY rank, due, seq LIMIT new.slots
    );
END;
