-- For each table that a conversion reads: why it cannot be watched, and what an index on it must know of its columns.
SELECT jsonb_build_array(c.oid::bigint, jsonb_build_object(
    'obstacle', CASE
        WHEN c.oid < 16384 THEN 'is a catalog'
        WHEN c.relpersistence = 't' THEN 'is temporary, and the copy runs in other sessions'
        WHEN c.relkind <> 'r' THEN 'is no ordinary table, so its changes cannot be followed'
        WHEN c.relpersistence = 'u' THEN 'is unlogged, so a crash could empty it unseen'
        WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN format('belongs to role %s, and the copy must put a trigger on it', c.relowner::regrole)
        WHEN row_security_active(c.oid) THEN format('hides rows from role %I by row security', current_user) END,
    'indexed', ARRAY(SELECT attname FROM pg_index i JOIN pg_attribute ON attrelid = c.oid AND attnum = i.indkey[0]
                     JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
                     WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND m.amname IN ('btree', 'hash')
                       AND x.relname !~ '^@ANY@'),
    'of_any_length', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attlen < 0)))
FROM jsonb_array_elements_text($1) given JOIN pg_class c ON c.oid = given::oid
