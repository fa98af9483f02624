-- Leases on single rows, which outlast a transaction and a connection.

CREATE TYPE recast.row_lease AS (key text, holder uuid, token bigint);

CREATE FUNCTION recast.primary_key(relation regclass)
RETURNS TABLE ("position" bigint, name name, type text) LANGUAGE sql STABLE AS $$
    SELECT k.position, a.attname, format_type(a.atttypid, -1)
    FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (attnum, position), pg_attribute a
    WHERE c.conrelid = relation AND c.contype = 'p' AND a.attrelid = relation AND a.attnum = k.attnum
$$;

-- The lock key of a row. It uses the table's name, since a transform changes its OID, and fixed
-- settings, so that every session spells a value alike.
CREATE FUNCTION recast.row_key(relation regclass, stored anyelement) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 3 AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(relation), relation);
    key  text;
BEGIN
    EXECUTE (SELECT format('SELECT jsonb_build_array(%s)', string_agg(format('($1).%I', name), ', ' ORDER BY position))
             FROM recast.primary_key(root))
    INTO key USING stored;
    RETURN root::text || ' ' || key;
END $$;

-- The lock key of the row with this primary key. It waits for transactions that are writing the
-- row, and keeps others out until this one ends, so that no write straddles the grant of a lease.
CREATE FUNCTION recast.find_row(relation regclass, VARIADIC key text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    columns   bigint;
    condition text;
    lock_key  text;
BEGIN
    SELECT count(*), string_agg(format('t.%I = $1[%s]::%s', name, position, type), ' AND ')
    INTO columns, condition FROM recast.primary_key(relation);
    IF columns = 0 OR columns <> cardinality(key) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'table %s has %s primary key columns, and %s values were given', relation, columns, cardinality(key));
    END IF;
    EXECUTE format('SELECT recast.row_key($2, t.*) FROM %s t WHERE %s FOR NO KEY UPDATE', relation, condition)
    INTO lock_key USING key, relation;
    IF lock_key IS NULL THEN
        RAISE no_data_found USING MESSAGE = format('table %s has no row with key %s', relation, key);
    END IF;
    RETURN lock_key;
END $$;

CREATE FUNCTION recast.lock_row(
    relation regclass, key text[], ttl interval DEFAULT '30 seconds', holder uuid DEFAULT gen_random_uuid(),
    owner text DEFAULT session_user, not_after timestamptz DEFAULT 'infinity'
) RETURNS recast.row_lease LANGUAGE plpgsql AS $$
DECLARE
    lock_key text := recast.find_row(relation, VARIADIC key);
    token    bigint := recast.try_lock(lock_key, holder, ttl, 'row', owner, not_after);
BEGIN
    IF token IS NULL THEN
        RAISE 'could not lock row %', lock_key USING ERRCODE = '42Z25';
    END IF;
    RETURN (lock_key, holder, token);
END $$;

-- Lets this transaction write the row. Raises 42Z26 if the lease has ended.
CREATE FUNCTION recast.present(key text, holder uuid, token bigint) RETURNS void LANGUAGE sql AS $$
    SELECT recast.fence(key, holder, token, 'row');
    SELECT set_config('recast.presented', concat(current_setting('recast.presented', true), holder, ' '), true);
$$;

CREATE FUNCTION recast.reject_locked_rows() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys  text[];
    lease recast.mutex;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        keys := ARRAY(SELECT key FROM recast.locks WHERE kind = 'row'
                      AND starts_with(key, coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass) || ' ['));
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        keys := keys || recast.row_key(TG_RELID, OLD);
    END IF;
    IF TG_OP IN ('UPDATE', 'INSERT') THEN
        keys := keys || recast.row_key(TG_RELID, NEW);
    END IF;

    IF current_setting('transaction_isolation') <> 'read committed' THEN
        -- This snapshot may predate a lease. Each of these statements raises 40001 if it does.
        INSERT INTO recast.mutex
        SELECT 'row', k, gen_random_uuid(), 0, '', now(), now(), '-infinity' FROM unnest(keys) k
        ON CONFLICT DO NOTHING;
        PERFORM FROM recast.mutex WHERE kind = 'row' AND key = ANY (keys) FOR KEY SHARE;
    END IF;

    SELECT * INTO lease FROM recast.mutex
    WHERE kind = 'row' AND key = ANY (keys) AND expires_at > clock_timestamp()
      AND strpos(coalesce(current_setting('recast.presented', true), ''), holder::text) = 0;
    IF FOUND THEN
        RAISE 'could not write locked row %', lease.key USING ERRCODE = '42Z25',
            DETAIL = format('%s holds it until %s, unless it renews.', lease.owner, lease.expires_at);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION recast.guard_rows(relation regclass, guarded boolean DEFAULT true) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '200ms' AS $$
BEGIN
    IF NOT guarded THEN
        EXECUTE format('DROP TRIGGER IF EXISTS recast_row_guard ON %1$s;
                        DROP TRIGGER IF EXISTS recast_truncate_guard ON %1$s', relation);
    ELSIF EXISTS (SELECT FROM recast.primary_key(relation)) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER recast_row_guard AFTER INSERT OR UPDATE OR DELETE ON %1$s
                            FOR EACH ROW EXECUTE FUNCTION recast.reject_locked_rows();
                        CREATE OR REPLACE TRIGGER recast_truncate_guard BEFORE TRUNCATE ON %1$s
                            EXECUTE FUNCTION recast.reject_locked_rows()', relation);
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('table %s has no primary key', relation);
    END IF;
END $$;
