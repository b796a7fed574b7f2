-- A worker's one call: store its outcomes, promote the jobs that are due, and claim jobs for its free slots.

-- The parts of a lane or a gate in which to look for jobs, in claim order. Most often that is all of it.
CREATE OR REPLACE FUNCTION ranges_of(_name text, _now float8)
RETURNS TABLE (first_rank integer, first_due float8, last_rank integer) LANGUAGE sql STABLE AS $$
    SELECT (part ->> 0)::integer, (part ->> 1)::float8, (part ->> 2)::integer FROM jsonb_array_elements(coalesce(
        (SELECT ranges::jsonb FROM live_ranges WHERE name = _name AND until > _now), '[[-100, 0, 100]]'
    )) AS part
$$;

CREATE OR REPLACE FUNCTION serves(_lane text, _queues jsonb, _routes jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN lane_route(_lane) <> 0 THEN _routes @> to_jsonb(lane_route(_lane))
        ELSE _queues IS NULL OR _queues ? lane_queue(_lane)
    END
$$;

-- The lanes of this kind that the worker may claim from. With `_unless_many`, NULL if there are 32 lanes or more.
CREATE OR REPLACE FUNCTION open_lanes(_kind text, _queues jsonb, _routes jsonb, _unless_many boolean) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(array_agg(lane) FILTER (
            WHERE lane_kind(lane) = _kind AND NOT lane_is_paused(lane) AND serves(lane, _queues, _routes)
        ), '{}')
        FROM (SELECT lane FROM ready_lanes LIMIT CASE WHEN _unless_many THEN 32 END) AS open
        HAVING count(*) < 32 OR NOT _unless_many
    );
END $$;

-- Among many lanes, those that have the best `_slots` jobs, and perhaps others. SQLite's claim.sql explains the method.
-- It is STABLE, so that it sees the same jobs as the statement that calls it.
CREATE OR REPLACE FUNCTION best_lanes(
    _kind text, _slots integer, _queues jsonb, _routes jsonb, _skipped text[], _now float8
) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
    _lanes text[] := ARRAY(
        SELECT lane FROM (
            SELECT lane, expires FROM jobs_in_order WHERE kind = _kind ORDER BY rank, due, seq LIMIT 300
        ) AS first_jobs
        WHERE coalesce(expires, 'infinity') > _now AND lane <> ALL (_skipped) AND NOT lane_is_paused(lane)
            AND serves(lane, _queues, _routes)
        LIMIT _slots
    );
BEGIN
    IF (SELECT true FROM live_ranges WHERE name > '' AND until > _now LIMIT 1) OR (cardinality(_lanes) < _slots AND (
        SELECT true FROM jobs_in_order WHERE kind = _kind ORDER BY rank, due, seq LIMIT 1 OFFSET 300
    )) THEN
        _lanes := open_lanes(_kind, _queues, _routes, false);
    END IF;
    RETURN QUERY SELECT DISTINCT lane FROM unnest(_lanes || default_lane(_kind)) AS lane
    WHERE lane <> ALL (_skipped) AND NOT lane_is_paused(lane) AND serves(lane, _queues, _routes);
END $$;

-- The best jobs of one lane that nobody else is claiming. Only a holder of `lock_constraints` may take `_gated` ones.
CREATE OR REPLACE FUNCTION lock_best(_lane text, _slots integer, _gated boolean) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _now float8 := clock();
BEGIN
    RETURN ARRAY(
        SELECT seq FROM ranges_of(_lane, _now), LATERAL (
            SELECT seq FROM jobs WHERE state = 'ready' AND lane = _lane AND (_gated OR gate IS NULL)
                AND (rank, due) >= (first_rank, first_due) AND rank <= last_rank AND coalesce(expires, 'infinity') > _now
            ORDER BY rank, due, seq LIMIT _slots FOR UPDATE SKIP LOCKED
        ) AS best LIMIT _slots
    );
END $$;

-- Returns the jobs that were started: a job whose gate has no room is held instead.
CREATE OR REPLACE FUNCTION start_jobs(_seqs bigint[], _gated boolean, _worker integer, _claim bigint, _now float8)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _job record;
BEGIN
    UPDATE jobs SET state = 'running', started = _now, worker = _worker, claim = _claim, fold_key = NULL,
        progress = NULL
    WHERE seq = ANY (_seqs) AND gate IS NULL;
    IF NOT _gated THEN
        RETURN _seqs;
    END IF;

    -- One at a time, since each takes some of its gate's room.
    FOR _job IN SELECT seq FROM jobs WHERE seq = ANY (_seqs) AND gate IS NOT NULL ORDER BY rank, due, seq LOOP
        IF room_for_job(_job.seq) = 0 THEN
            UPDATE jobs SET state = 'held' WHERE seq = _job.seq;
            _seqs := array_remove(_seqs, _job.seq);
        ELSE
            UPDATE jobs SET state = 'running', started = _now, worker = _worker, claim = _claim, fold_key = NULL,
                progress = NULL
            WHERE seq = _job.seq;
        END IF;
    END LOOP;
    RETURN _seqs;
END $$;

-- This works out each lane's share before it locks any job. If it locked a job and then left it, another worker could
-- skip that job at the same moment, and nothing would wake that worker again. `_lanes` is from `open_lanes`.
CREATE OR REPLACE FUNCTION claim(
    _lanes text[], _kind text, _slots integer, _queues jsonb, _routes jsonb, _gated boolean, _worker integer,
    _claim bigint, _now float8
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _claimed bigint[] := '{}';
    _round bigint[];
    _locked bigint[];
    _share record;
    _skipped text[] := '{}';
BEGIN
    WHILE _slots > 0 AND cardinality(_lanes) IS DISTINCT FROM 0 LOOP
        IF cardinality(_lanes) = 1 THEN
            RETURN _claimed || start_jobs(lock_best(_lanes[1], _slots, _gated), _gated, _worker, _claim, _now);
        END IF;
        _round := '{}';
        FOR _share IN
            SELECT lane, count(*)::integer AS slots FROM (
                SELECT lane FROM unnest(coalesce(
                    _lanes, ARRAY(SELECT best_lanes(_kind, _slots, _queues, _routes, _skipped, _now))
                )) AS open, ranges_of(open, _now), LATERAL (
                    SELECT lane, rank, due, seq FROM jobs WHERE state = 'ready' AND lane = open
                        AND (rank, due) >= (first_rank, first_due) AND rank <= last_rank
                        AND coalesce(expires, 'infinity') > _now
                    ORDER BY rank, due, seq LIMIT _slots
                ) AS heads ORDER BY rank, due, seq LIMIT _slots
            ) AS best GROUP BY lane
        LOOP
            _locked := lock_best(_share.lane, _share.slots, _gated);
            _round := _round || _locked;
            IF cardinality(_locked) < _share.slots THEN
                _lanes := array_remove(_lanes, _share.lane);
                _skipped := _skipped || _share.lane;
            END IF;
        END LOOP;
        EXIT WHEN NOT FOUND;
        _round := start_jobs(_round, _gated, _worker, _claim, _now);
        _claimed := _claimed || _round;
        _slots := _slots - cardinality(_round);
    END LOOP;
    RETURN _claimed;
END $$;

CREATE OR REPLACE PROCEDURE complete_and_claim(
    _stats jsonb, _successes jsonb, _others jsonb, _worker integer, _token bigint, _claim bigint, _repeated boolean,
    _threads integer, _coroutines integer, _queues jsonb, _routes jsonb, OUT _answer json
) LANGUAGE plpgsql AS $$
DECLARE
    _claimed bigint[] := '{}';
    _sync_lanes text[] := '{}';
    _async_lanes text[] := '{}';
    _gated boolean;
    _now float8;
BEGIN
    CALL complete(_stats, _successes, _others);

    IF _threads > 0 THEN
        _sync_lanes := open_lanes('s', _queues, _routes, true);
    END IF;
    IF _coroutines > 0 THEN
        _async_lanes := open_lanes('a', _queues, _routes, true);
    END IF;
    IF _sync_lanes IS NULL OR _async_lanes IS NULL THEN
        _gated := (SELECT true FROM jobs WHERE lane > '' AND gate IS NOT NULL AND state || '' = 'ready' LIMIT 1) IS TRUE;
    ELSE
        _gated := EXISTS (
            SELECT FROM unnest(_sync_lanes || _async_lanes) AS open
            WHERE (SELECT true FROM jobs WHERE lane = open AND gate IS NOT NULL AND state || '' = 'ready' LIMIT 1)
        );
    END IF;
    IF _gated THEN
        COMMIT;
        PERFORM lock_constraints();
    END IF;

    PERFORM confirm_session(_worker, _token);
    _now := clock();
    IF _repeated THEN
        SELECT coalesce(array_agg(seq), '{}'), coalesce(min(started), _now) INTO _claimed, _now
        FROM jobs WHERE state = 'running' AND claim = _claim;
    END IF;
    IF _claimed = '{}' THEN
        _claimed := claim(_sync_lanes, 's', _threads, _queues, _routes, _gated, _worker, _claim, _now)
            || claim(_async_lanes, 'a', _coroutines, _queues, _routes, _gated, _worker, _claim, _now);
    END IF;

    SELECT json_build_array(
        (  -- encoding.CLAIMED_COLUMNS
            SELECT coalesce(json_agg(json_build_array(
                rank, due, seq, id, task, lane, spec, CASE WHEN octet_length(payload) <= 100000 THEN payload END,
                enqueued, run_after, failures, losses, deferred, streak_start, attempts
            )), '[]') FROM jobs WHERE seq = ANY (_claimed)
        ),
        _now,
        next_due() - clock(),
        ARRAY(SELECT id FROM jobs WHERE cancelling = 1 AND worker = _worker),
        schedules_version
    ) INTO _answer FROM meta;

    -- Workers outlive a crash of the server. If it forgot a claim, the job would start again beside its first attempt;
    -- if it forgot an outcome, the job would stay running for as long as its worker did.
    IF _claimed <> '{}' OR _successes IS NOT NULL OR _others IS NOT NULL THEN
        IF _gated OR _others IS NOT NULL THEN
            COMMIT;  -- so as not to hold `lock_constraints`, or NOTIFY's lock, while waiting for the disk
        END IF;
        PERFORM flush();
    END IF;
END $$;
