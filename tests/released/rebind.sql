-- Makes the restored catalog speak of the restored objects. It runs after addresses.sql.
CREATE FUNCTION pg_temp.rebound(stored text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    pair record;
BEGIN
    -- A shape holds an OID, so it goes first. The mark keeps a new OID from being taken for an old one.
    FOR pair IN SELECT old.spelling AS old, new.spelling AS new FROM old_addresses old JOIN addresses new USING (address)
                ORDER BY length(old.spelling) DESC
    LOOP
        stored := regexp_replace(stored, '\m' || pair.old || '\M', regexp_replace(pair.new, '\m(?=\d)', 'rebound_', 'g'), 'g');
    END LOOP;
    RETURN replace(stored, 'rebound_', '');
END $$;

UPDATE recast.registry SET spec = pg_temp.rebound(spec::text)::jsonb;
WITH old AS (DELETE FROM recast.claims RETURNING *)
INSERT INTO recast.claims SELECT pg_temp.rebound(relation::text)::oid, kind, id FROM old;

SELECT pg_temp.rebound(pg_get_functiondef(oid)) FROM pg_proc
WHERE pronamespace::regnamespace::text LIKE 'recast\_%' AND prosqlbody IS NULL \gexec

SELECT format('UPDATE %1$I.watched w SET trigger = t.oid, version = t.xmin FROM pg_trigger t WHERE t.tgname = %1$L || ''_'' || w.log', nspname)
FROM pg_namespace WHERE nspname ~ '^recast_[0-9a-f]{12}$' \gexec

SELECT format('UPDATE %s SET oid = pg_temp.rebound(oid::text)::oid, shape = pg_temp.rebound(shape)', oid::regclass)
FROM pg_class WHERE relname = 'shapes' AND relnamespace::regnamespace::text LIKE 'recast\_%' \gexec

-- A submission that was queued in another database is cancelled, and a trigger keeps it from being altered.
-- Another major version lacks some of its settings.
SELECT unnest(ARRAY['ALTER TABLE recast.queue DISABLE TRIGGER before_write', 'UPDATE recast.queue SET origin = recast.queue_origin(), settings = settings - ARRAY(
                         SELECT jsonb_object_keys(settings) EXCEPT SELECT lower(name) FROM pg_settings)',
                    'ALTER TABLE recast.queue ENABLE ALWAYS TRIGGER before_write'])
WHERE to_regclass('recast.queue') IS NOT NULL \gexec

DROP TABLE old_addresses;
