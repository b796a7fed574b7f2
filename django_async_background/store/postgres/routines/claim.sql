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

-- The lanes to claim from. Among many lanes, only those of the first jobs matter. If the worker cannot take enough of
-- the first jobs, or ranges may hide them, it looks at every lane. `_is_part` says that other lanes have jobs too.
CREATE OR REPLACE FUNCTION choose_lanes(
    _kind text, _slots integer, _queues jsonb, _routes jsonb, OUT _lanes text[], OUT _is_part boolean
) LANGUAGE plpgsql AS $$
DECLARE
    _now float8 := clock();
BEGIN
    _is_part := false;
    IF _slots = 0 THEN
        RETURN;
    END IF;
    _lanes := ARRAY(SELECT lane FROM ready_lanes LIMIT 32);
    IF cardinality(_lanes) = 32 THEN
        -- Twice as many as there are slots, because another worker may be claiming the first ones.
        _lanes := ARRAY(
            SELECT lane FROM (
                SELECT lane, expires FROM jobs_in_order WHERE kind = _kind ORDER BY rank, due, seq LIMIT 300
            ) AS first_jobs
            WHERE coalesce(expires, 'infinity') > _now AND NOT lane_is_paused(lane) AND serves(lane, _queues, _routes)
            LIMIT 2 * _slots
        );
        _is_part := cardinality(_lanes) >= _slots;
        IF (SELECT true FROM live_ranges WHERE name > '' AND until > _now LIMIT 1) OR (NOT _is_part AND (
            SELECT true FROM jobs_in_order WHERE kind = _kind ORDER BY rank, due, seq LIMIT 1 OFFSET 300
        )) THEN
            _lanes := ARRAY(SELECT lane FROM ready_lanes);
            _is_part := false;
        ELSE
            _lanes := ARRAY(SELECT DISTINCT unnest(_lanes || default_lane(_kind)));
        END IF;
    END IF;
    _lanes := ARRAY(
        SELECT lane FROM unnest(_lanes) AS lane
        WHERE lane_kind(lane) = _kind AND NOT lane_is_paused(lane) AND serves(lane, _queues, _routes)
    );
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
-- skip that job at the same moment, and nothing would wake that worker again.
CREATE OR REPLACE FUNCTION claim(
    _lanes text[], _slots integer, _gated boolean, _worker integer, _claim bigint, _now float8
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _claimed bigint[] := '{}';
    _round bigint[];
    _locked bigint[];
    _share record;
BEGIN
    WHILE _slots > 0 AND cardinality(_lanes) > 0 LOOP
        IF cardinality(_lanes) = 1 THEN
            RETURN _claimed || start_jobs(lock_best(_lanes[1], _slots, _gated), _gated, _worker, _claim, _now);
        END IF;
        _round := '{}';
        FOR _share IN
            SELECT lane, count(*)::integer AS slots FROM (
                SELECT lane FROM unnest(_lanes) AS open, ranges_of(open, _now), LATERAL (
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
    _sync record;
    _async record;
    _gated boolean;
    _on_threads integer;
    _has_missed boolean := false;
    _now float8;
BEGIN
    CALL complete(_stats, _successes, _others);

    _sync := choose_lanes('s', _threads, _queues, _routes);
    _async := choose_lanes('a', _coroutines, _queues, _routes);
    _gated := EXISTS (
        SELECT FROM unnest(_sync._lanes || _async._lanes) AS open
        WHERE (SELECT true FROM jobs WHERE lane = open AND gate IS NOT NULL AND state || '' = 'ready' LIMIT 1)
    );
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
        _claimed := claim(_sync._lanes, _threads, _gated, _worker, _claim, _now);
        _on_threads := cardinality(_claimed);
        _claimed := _claimed || claim(_async._lanes, _coroutines, _gated, _worker, _claim, _now);
        -- Other workers have emptied the chosen lanes. Nothing would wake this worker for the rest, so it asks again.
        _has_missed := (_sync._is_part AND _on_threads < _threads)
            OR (_async._is_part AND cardinality(_claimed) - _on_threads < _coroutines);
    END IF;

    SELECT json_build_array(
        (  -- encoding.CLAIMED_COLUMNS
            SELECT coalesce(json_agg(json_build_array(
                rank, due, seq, id, task, lane, spec, CASE WHEN octet_length(payload) <= 100000 THEN payload END,
                enqueued, run_after, failures, losses, deferred, streak_start, attempts
            )), '[]') FROM jobs WHERE seq = ANY (_claimed)
        ),
        _now,
        CASE WHEN _has_missed THEN 0 ELSE next_due() - clock() END,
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
