-- Each table that a CLUSTER sorts, with its index as an ORDER BY list if that is a B-tree.
WITH chosen AS (
    SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ($1 ->> 'table')::oid AND coalesce(relname = $1 ->> 'index', indisclustered)
), part (oid) AS (
    TABLE chosen UNION SELECT relid::oid FROM chosen, pg_partition_tree(indexrelid)
)
SELECT jsonb_build_array(jsonb_build_object('schema', n.nspname, 'name', t.relname), (
    SELECT string_agg(format('(%s) %s USING OPERATOR(%s.%s) NULLS %s',
                             pg_get_indexdef(i.indexrelid, k + 1, false), 'COLLATE ' || nullif(i.indcollation[k], 0)::regcollation,
                             o.oprnamespace::regnamespace, o.oprname, CASE i.indoption[k] & 2 WHEN 0 THEN 'LAST' ELSE 'FIRST' END),
                      ', ' ORDER BY k)
    FROM generate_series(0, i.indnkeyatts - 1) k
    JOIN pg_opclass c ON c.oid = i.indclass[k]
    JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'btree'
    -- The strategies 1 and 5 are "less than" and "greater than".
    JOIN pg_amop a ON (a.amopfamily, a.amoplefttype, a.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
                  AND a.amopstrategy = CASE i.indoption[k] & 1 WHEN 0 THEN 1 ELSE 5 END
    JOIN pg_operator o ON o.oid = a.amopopr))
FROM part
JOIN pg_index i ON i.indexrelid = part.oid
JOIN pg_class t ON t.oid = i.indrelid AND t.relkind = 'r'
JOIN pg_namespace n ON n.oid = t.relnamespace
