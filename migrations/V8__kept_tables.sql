-- A revert can be allowed to round, a table can have several sets of old tables, and a failed batch can be given up.

ALTER TYPE recast.version_7 RENAME TO version_8;

-- Of a table's ways back, only the newest can be taken. The others keep their tables to be read.
CREATE OR REPLACE FUNCTION recast.lock_way_back(target text, relation regclass, verb text) RETURNS uuid LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    way_back recast.registry;
BEGIN
    SELECT * INTO way_back FROM recast.registry r
    WHERE r.kind = 'revert' AND r.finished_at IS NULL
      AND (lower(target) IN (r.id::text, r.reverts::text) OR r.table_name = target
           OR r.id IN (SELECT c.id FROM recast.claims c WHERE c.relation = relation))
    ORDER BY r.created_at DESC LIMIT 1
    FOR NO KEY UPDATE;
    IF NOT FOUND OR (verb = 'revert' AND (way_back.ending = 'cancelled' OR way_back.hold AND way_back.kept_until < clock_timestamp())) THEN
        RAISE undefined_object USING MESSAGE = format('no old table is kept for "%s"', target),
            HINT = 'Only a change with --keep-old keeps one, for as long as it says.';
    ELSIF verb = 'discard' AND way_back.state = 'validating' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('cannot discard revert %s, which has taken effect', way_back.id);
    END IF;
    RETURN way_back.id;
END $$;

DROP FUNCTION recast.revert(text, interval);

CREATE FUNCTION recast.revert(target text, keep_old interval DEFAULT NULL, allow_rounding boolean DEFAULT false)
RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET hold = false, error = CASE WHEN ending IS NOT NULL THEN error END, state = coalesce(paused_in, state), paused_in = NULL,
        tuning = CASE WHEN hold THEN jsonb_set(tuning, '{keep_old}', recast.stored_keep(keep_old)) ELSE tuning END
            || jsonb_build_object('allow_rounding', allow_rounding IS TRUE)
    WHERE id = (SELECT recast.lock_way_back(target, to_regclass(target), 'revert')) RETURNING id;
END;

-- Only a way back that ends as `cancelled` loses its tables.
CREATE OR REPLACE FUNCTION recast.discard(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    UPDATE recast.registry
    SET ending = 'cancelled',
        error = CASE WHEN ending = 'cancelled' THEN error
                     ELSE '{"kind": "failed", "message": "the old tables were discarded on request"}' END
    WHERE id = (SELECT recast.lock_way_back(target, to_regclass(target), 'discard')) RETURNING id;
END;

-- Returns its argument, unless to cut that over would be to revert, or to cancel it would be to discard, by mistake.
CREATE OR REPLACE FUNCTION recast.spare_way_back(change_id uuid, verb text) RETURNS uuid LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT kind = 'revert' AND hold AND (verb = 'cut over' OR verb = 'cancel' AND ending IS NULL)
        FROM recast.registry WHERE id = change_id) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot %s %s, which is the way back from a change', verb, change_id),
            HINT = 'To take it, use revert. To drop its old tables, use revert --discard.';
    END IF;
    RETURN change_id;
END $$;

-- A revert that is under way is only held again, and keeps its tables. A batch that has failed is
-- given up, so that DDL may remove what it reads.
CREATE OR REPLACE FUNCTION recast.cancel(target text) RETURNS uuid LANGUAGE sql
BEGIN ATOMIC
    WITH given_up AS (
        UPDATE recast.registry SET state = 'cancelled', ending = 'cancelled'
        WHERE id = (SELECT recast.find(target)) AND kind = 'batch' AND state = 'failed' RETURNING id
    ), cancelled AS (
        UPDATE recast.registry
        SET ending = coalesce(ending, CASE WHEN kind <> 'revert' THEN 'cancelled' END),
            hold = hold OR kind = 'revert', error = CASE WHEN ending IS NOT NULL THEN error END
        WHERE id = (SELECT (recast.steer(target, 'cancel')).id WHERE NOT EXISTS (SELECT FROM given_up)) RETURNING id
    )
    SELECT id FROM given_up UNION ALL SELECT id FROM cancelled;
END;

DO $$
DECLARE
    grantee text;
BEGIN
    -- The new function is for whoever may call the others, whatever the default privileges say.
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = 'recast.revert'::regproc AND a.grantee NOT IN (0, p.proowner)
        UNION SELECT 'PUBLIC'
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION recast.revert FROM %s', grantee);
    END LOOP;
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = 'recast.discard'::regproc AND a.grantee <> 0
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION recast.revert TO %s', grantee);
    END LOOP;
END $$;
