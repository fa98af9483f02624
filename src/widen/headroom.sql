WITH RECURSIVE integer_column AS (
    SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.attlen
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    -- A domain has the output function of its base type.
    WHERE a.atttypid IN (SELECT oid FROM pg_type WHERE typoutput IN ('int2out'::regproc, 'int4out', 'int8out')) AND a.attnum > 0
      AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND NOT c.relispartition
      AND n.nspname !~ '^(pg_|information_schema$|recast$)' AND n.nspname !~ ($1 #>> '{}')
), fed (relation, number, sequence) AS (
    SELECT refobjid, refobjsubid::int2, objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND objid IN (SELECT seqrelid FROM pg_sequence)
    UNION
    SELECT f.adrelid, f.adnum, d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid IN (SELECT seqrelid FROM pg_sequence)
), reference AS (
    SELECT c.conrelid, pair.child, c.confrelid, pair.parent
    FROM pg_constraint c, unnest(c.conkey, c.confkey) pair (child, parent) WHERE c.contype = 'f' AND c.conparentid = 0
), reached (relation, number, sequence) AS (
    TABLE fed
    UNION
    SELECT r.conrelid, r.child, key.sequence FROM reached key JOIN reference r ON (r.confrelid, r.parent) = (key.relation, key.number)
), listed AS (
    SELECT c.*, f.sequence, NULL AS key FROM integer_column c JOIN fed f ON (f.relation, f.number) = (c.attrelid, c.attnum)
    UNION
    SELECT c.*, f.sequence, format('%s.%I', k.attrelid::regclass, k.attname)
    FROM reference r
    JOIN integer_column c ON (c.attrelid, c.attnum) = (r.conrelid, r.child)
    JOIN pg_attribute k ON (k.attrelid, k.attnum) = (r.confrelid, r.parent) AND k.attlen > c.attlen
    LEFT JOIN reached f ON (f.relation, f.number) = (k.attrelid, k.attnum)
)
SELECT to_jsonb(headroom) FROM (
    SELECT attrelid::regclass::text AS table, attname AS column, atttypid::regtype AS type, key AS references,
           sequence::regclass, last_value, NOT coalesce(is_readable, true) AS hidden, bound::bigint AS limit,
           round(100 * last_value::numeric / nullif(bound, 0), 2) AS used_percent
    FROM listed l
    LEFT JOIN pg_sequence s ON s.seqrelid = l.sequence
    CROSS JOIN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') is_readable
    CROSS JOIN LATERAL (SELECT
        CASE WHEN is_readable THEN pg_sequence_last_value(s.seqrelid) END AS last_value,
        CASE WHEN s.seqincrement < 0 THEN greatest(s.seqmin, -(2::numeric ^ (8 * attlen - 1)))
             ELSE least(s.seqmax, 2::numeric ^ (8 * attlen - 1) - 1) END AS bound) facts
    ORDER BY used_percent DESC NULLS LAST, 1, 2
) headroom
