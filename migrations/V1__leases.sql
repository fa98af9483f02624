-- Leases: one row for each key, on the database's clock.

CREATE SEQUENCE recast.tokens;

CREATE TABLE recast.mutex (
    kind        text        NOT NULL,
    key         text        NOT NULL,
    holder      uuid        NOT NULL,
    token       bigint      NOT NULL,
    owner       text        NOT NULL,
    acquired_at timestamptz NOT NULL,
    renewed_at  timestamptz NOT NULL,
    -- '-infinity' once released or broken.
    expires_at  timestamptz NOT NULL,
    -- NOTIFY serialises commits, so a release sends one only when somebody waits.
    awaited     boolean     NOT NULL DEFAULT false,
    PRIMARY KEY (kind, key),
    -- Makes the token a key column: a takeover then conflicts with the row lock that a fence
    -- takes, and a heartbeat does not.
    UNIQUE (kind, key, token)
);

CREATE VIEW recast.locks AS
SELECT kind, key, holder, token, owner, acquired_at, renewed_at, expires_at
FROM recast.mutex
WHERE expires_at > clock_timestamp();

CREATE TABLE recast.event_log (
    id           bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at           timestamptz NOT NULL DEFAULT clock_timestamp(),
    transform_id uuid,
    table_name   text,
    event        text        NOT NULL,
    detail       text,
    waited       interval,
    held         interval
);
CREATE INDEX ON recast.event_log (transform_id);

CREATE VIEW recast.events AS
SELECT id, at, transform_id, table_name, event, detail, waited, held FROM recast.event_log;

-- Returns the lease's token, or NULL if the key is held. A request that arrives after `not_after`
-- does nothing, so a client that got no answer knows from when on it can trust a read.
CREATE FUNCTION recast.try_lock(
    key text, holder uuid, ttl interval,
    kind text DEFAULT 'application', owner text DEFAULT session_user,
    not_after timestamptz DEFAULT 'infinity'
) RETURNS bigint LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    granted   bigint;
    abandoned text;
BEGIN
    IF kind NOT IN ('application', 'row') THEN
        SELECT m.owner INTO abandoned FROM recast.mutex m
        WHERE m.kind = kind AND m.key = key AND isfinite(m.expires_at);
    END IF;

    INSERT INTO recast.mutex AS m
    SELECT kind, key, holder, nextval('recast.tokens'), owner,
           clock_timestamp(), clock_timestamp(), clock_timestamp() + ttl
    -- ON CONFLICT locks the row even when it changes nothing, and would queue behind fences.
    WHERE clock_timestamp() <= not_after AND NOT EXISTS (
        SELECT FROM recast.mutex l
        WHERE l.kind = kind AND l.key = key AND l.expires_at > clock_timestamp())
    ON CONFLICT ON CONSTRAINT mutex_pkey DO UPDATE
    SET holder = excluded.holder, token = greatest(excluded.token, m.token + 1),
        owner = excluded.owner, acquired_at = clock_timestamp(), renewed_at = clock_timestamp(),
        expires_at = clock_timestamp() + ttl, awaited = false
    WHERE m.expires_at <= clock_timestamp() AND clock_timestamp() <= not_after
    RETURNING m.token INTO granted;

    IF granted IS NOT NULL AND (abandoned IS NOT NULL OR kind IN ('transform', 'cutover')) THEN
        PERFORM recast.log_lock(kind, key,
            CASE WHEN abandoned IS NULL THEN 'lock granted' ELSE 'lock taken over' END,
            'to ' || owner || coalesce(', from ' || abandoned, ''));
    END IF;
    RETURN granted;
END $$;

CREATE FUNCTION recast.renew_lock(key text, holder uuid, ttl interval, kind text DEFAULT 'application')
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    UPDATE recast.mutex m SET renewed_at = clock_timestamp(), expires_at = clock_timestamp() + ttl
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND m.expires_at > clock_timestamp();
    RETURN FOUND;
END $$;

-- The row stays behind, so the next token of its key is chosen under its row lock.
CREATE FUNCTION recast.release_lock(key text, holder uuid, kind text DEFAULT 'application')
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    awaited boolean;
BEGIN
    UPDATE recast.mutex m SET expires_at = '-infinity'
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND isfinite(m.expires_at)
    RETURNING m.awaited INTO awaited;
    IF awaited THEN
        PERFORM pg_notify('recast', 'lock');
    END IF;
    RETURN awaited IS NOT NULL;
END $$;

-- Raises 42Z26 unless the lease is live. No successor is granted before this transaction ends.
CREATE FUNCTION recast.fence(key text, holder uuid, token bigint, kind text DEFAULT 'application')
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    -- The holder is matched too, since a promoted standby can issue a token again.
    PERFORM FROM recast.mutex m
    WHERE m.kind = kind AND m.key = key AND m.holder = holder AND m.token = token
      AND m.expires_at > clock_timestamp()
    FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'the lease on % lock "%" has ended', kind, key USING ERRCODE = '42Z26';
    END IF;
END $$;

CREATE FUNCTION recast.break_lock(key text, kind text DEFAULT 'application')
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    broken recast.locks;
BEGIN
    SELECT * INTO broken FROM recast.locks l WHERE l.kind = kind AND l.key = key;
    IF NOT recast.release_lock(key, broken.holder, kind) THEN
        RETURN false;
    END IF;
    IF kind NOT IN ('application', 'row') THEN
        PERFORM recast.log_lock(kind, key, 'lock broken', format('of %s, by %s', broken.owner, session_user));
    END IF;
    RETURN true;
END $$;

-- Makes every token from now on greater than `token`.
CREATE FUNCTION recast.raise_tokens(token bigint) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '200ms' AS $$
BEGIN
    -- Waits out every request that has drawn a token and not yet stored it.
    LOCK recast.mutex IN SHARE ROW EXCLUSIVE MODE;
    PERFORM setval('recast.tokens', greatest(token, last_value)) FROM recast.tokens;
END $$;

-- Deletes the rows of leases that ended at least `age` ago, and returns their number.
CREATE FUNCTION recast.reap_locks(age interval DEFAULT '1 hour') RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - age;
    reaped bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM recast.mutex WHERE greatest(expires_at, renewed_at) <= cutoff) THEN
        RETURN 0;
    END IF;
    -- The first call takes the table lock, so the second sees the final tokens.
    PERFORM recast.raise_tokens(0);
    PERFORM recast.raise_tokens(max(token)) FROM recast.mutex;
    DELETE FROM recast.mutex WHERE ctid IN (
        SELECT ctid FROM recast.mutex WHERE greatest(expires_at, renewed_at) <= cutoff
        FOR UPDATE SKIP LOCKED);
    GET DIAGNOSTICS reaped = ROW_COUNT;
    RETURN reaped;
END $$;
