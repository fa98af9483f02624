-- The tables that share a foreign key or a view with the given ones.
WITH given AS (SELECT value::oid AS oid FROM jsonb_array_elements_text($1))
SELECT to_jsonb(other::bigint) FROM (
    SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint JOIN given ON given.oid IN (conrelid, confrelid)
    WHERE contype = 'f'
    UNION
    SELECT other.refobjid FROM given
    JOIN pg_depend own ON (own.classid, own.refclassid, own.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, given.oid)
    JOIN pg_depend other USING (classid, objid, refclassid)
) neighbours (other)
