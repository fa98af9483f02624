-- Each table that a CLUSTER sorts, with the order of its index if that is a B-tree.
WITH chosen AS (
    SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ($1 ->> 'table')::oid AND coalesce(relname = $1 ->> 'index', indisclustered)
), part (oid) AS (
    TABLE chosen UNION SELECT relid::oid FROM chosen, pg_partition_tree(indexrelid)
)
SELECT jsonb_build_array(jsonb_build_object('schema', n.nspname, 'name', t.relname), (
    SELECT jsonb_build_object(
        'list', string_agg(format('%s USING %s NULLS %s', value, before, CASE WHEN nulls_first THEN 'FIRST' ELSE 'LAST' END), ', ' ORDER BY k),
        'first', min(value) FILTER (WHERE k = 0), 'before', min(before) FILTER (WHERE k = 0),
        'not_before', min(not_before) FILTER (WHERE k = 0), 'nulls_first', bool_or(k = 0 AND nulls_first))
    FROM generate_series(0, i.indnkeyatts - 1) k
    JOIN pg_opclass c ON c.oid = i.indclass[k]
    JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'btree'
    CROSS JOIN LATERAL (
        -- The strategies 1 to 5 are <, <=, =, >= and >.
        SELECT format('((%s) %s)', pg_get_indexdef(i.indexrelid, k + 1, false), 'COLLATE ' || nullif(i.indcollation[k], 0)::regcollation),
               min(name) FILTER (WHERE amopstrategy = CASE i.indoption[k] & 1 WHEN 0 THEN 1 ELSE 5 END),
               min(name) FILTER (WHERE amopstrategy = CASE i.indoption[k] & 1 WHEN 0 THEN 4 ELSE 2 END),
               i.indoption[k] & 2 <> 0
        FROM pg_amop a JOIN pg_operator o ON o.oid = a.amopopr, format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname) name
        WHERE (a.amopfamily, a.amoplefttype, a.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
    ) key (value, before, not_before, nulls_first)
    HAVING count(before || not_before) = i.indnkeyatts))
FROM part
JOIN pg_index i ON i.indexrelid = part.oid
JOIN pg_class t ON t.oid = i.indrelid AND t.relkind = 'r'
JOIN pg_namespace n ON n.oid = t.relnamespace
