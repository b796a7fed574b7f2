CREATE VIEW jobs_with_payload AS SELECT *, payload AS arguments FROM jobs;

-- The lanes that have ready jobs. Finding each one costs one index seek.
CREATE VIEW ready_lanes AS
WITH RECURSIVE walk (lane) AS (
    SELECT min(lane) FROM jobs WHERE state = 'ready'
    UNION ALL
    SELECT (SELECT min(lane) FROM jobs WHERE state = 'ready' AND lane > walk.lane) FROM walk WHERE lane IS NOT NULL
)
SELECT lane FROM walk WHERE lane IS NOT NULL;

-- The ready jobs outside the two default lanes, as the index `jobs_across_lanes` has them.
CREATE VIEW jobs_in_order AS
SELECT lane_kind(lane) AS kind, rank, due, seq, lane, expires FROM jobs WHERE state = 'ready' AND lane_is_not_default(lane);
