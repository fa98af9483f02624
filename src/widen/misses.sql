-- What holds the keys' values with no foreign key to say so, and stays narrow.
@REACHED@, narrow_column AS (
    SELECT a.attrelid, a.attnum, a.attname, a.atttypid FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
    WHERE a.atttypid IN (SELECT oid FROM narrow_type) AND a.attnum > 0 AND a.attinhcount = 0 AND c.oid >= 16384
      AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.relnamespace::regnamespace::text !~ '^(recast$|@ANY@)'
      AND (a.attrelid, a.attname) NOT IN (TABLE reached)
), key AS (
    SELECT c.relname, key ->> 'column' AS name FROM jsonb_array_elements($1 -> 'keys') key JOIN pg_class c ON c.oid = (key ->> 'table')::oid
), likely_name (name) AS (
    -- `orders.id` is known elsewhere as `order_id`, `orders_id` or `orderId`.
    SELECT lower(regexp_replace(stem || name, '_', '', 'g')) FROM key, unnest(ARRAY[
        relname, regexp_replace(relname, 's$', ''), regexp_replace(relname, 'es$', ''), regexp_replace(relname, 'ies$', 'y'),
        regexp_replace(relname, '^[^_]*_|s$', '', 'g'), CASE WHEN lower(name) <> 'id' THEN '' END]) stem
), routine AS (
    SELECT p.oid, coalesce(proallargtypes, string_to_array(proargtypes::text, ' ')::oid[]) AS arguments, prorettype,
           CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_functiondef(p.oid) END AS source
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND pronamespace::regnamespace::text !~ '^(recast$|@ANY@)'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
), worded AS (
    SELECT r.*, regexp_split_to_array(lower(source), '[^\w$]+') AS words FROM routine r
)
SELECT to_jsonb(sentence) FROM (
    SELECT 1, format('Column %s.%I stays %s, and %s.', c.attrelid::regclass, c.attname, c.atttypid::regtype,
                     coalesce('draws on sequence ' || shared.sequence, 'is named like a reference to the key'))
    FROM narrow_column c
    LEFT JOIN LATERAL (
        SELECT d.refobjid::regclass FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
        WHERE (f.adrelid, f.adnum) = (c.attrelid, c.attnum) AND d.refobjid IN (SELECT seqrelid FROM feeder) LIMIT 1) shared (sequence) ON true
    WHERE shared.sequence IS NOT NULL
       OR (EXISTS (SELECT FROM likely_name WHERE lower(replace(c.attname, '_', '')) = name OR
                          (length(name) > 3 AND lower(replace(c.attname, '_', '')) LIKE '%' || name AND c.attname LIKE '%\_%\_%'))
           AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.attrelid AND contype = 'f' AND c.attnum = ANY (conkey)))
    UNION ALL
    SELECT 2, format('Function %s uses a widened column, and has a narrow type in its %s.', r.oid::regprocedure, places)
    FROM worded r, concat_ws(' and ',
        CASE WHEN r.arguments && ARRAY(SELECT oid FROM narrow_type) THEN 'arguments' END,
        CASE WHEN r.prorettype IN (SELECT oid FROM narrow_type) THEN 'result' END,
        CASE WHEN source ~* '\w\s+(integer|int|int4|smallint|int2)\s*(;|:=|=|default\M|not\M)' THEN 'variables' END) places
    WHERE places <> '' AND EXISTS (
        SELECT FROM attribute a JOIN pg_class c ON c.oid = a.attrelid
        WHERE a.atttypid IN (SELECT oid FROM narrow_type) AND lower(a.attname) = ANY (words)
          AND (lower(c.relname) = ANY (words) OR lower(a.attname) <> 'id'))
    ORDER BY 1, 2
) misses (kind, sentence)
