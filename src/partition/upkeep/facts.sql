-- What upkeep needs to know of a table. It has no row unless the table is partitioned by ranges of one column.
WITH member AS (
    SELECT c.oid, jsonb_build_object('schema', nspname, 'name', relname) AS name,
           regexp_match(pg_get_expr(relpartbound, c.oid), '^FOR VALUES FROM \(''?(.*?)''?\) TO \(''?(.*?)''?\)$') AS bounds
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE inhparent = ($1 #>> '{}')::oid
)
SELECT jsonb_build_object(
    'column', attname,
    'type_name', coalesce(nullif(typbasetype, 0), t.oid)::regtype,
    'owner', CASE WHEN pg_get_userbyid(relowner) <> current_user THEN pg_get_userbyid(relowner) END,
    'stored', ARRAY(SELECT a.attname FROM pg_attribute a
                    WHERE a.attrelid = partrelid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' ORDER BY a.attnum),
    'members', ARRAY(SELECT jsonb_build_object('name', name, 'from', bounds[1], 'to', bounds[2]) FROM member WHERE oid <> partdefid ORDER BY oid),
    'default', (SELECT jsonb_build_object(
        'name', name, 'oid', oid::bigint, 'bytes', pg_relation_size(oid),
        'triggers', ARRAY(SELECT jsonb_build_array(tgname, CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' ELSE '' END)
                          FROM pg_trigger WHERE tgrelid = partdefid AND NOT tgisinternal AND tgenabled <> 'D' ORDER BY tgname),
        'hindrance', coalesce(
            (SELECT 'foreign key ' || min(conname) FROM pg_constraint WHERE confrelid IN (partrelid, partdefid) AND conparentid = 0),
            (SELECT CASE WHEN d.relkind <> 'r' THEN 'its own partitioning' WHEN d.relforcerowsecurity OR c.relforcerowsecurity THEN 'forced row security' END
             FROM pg_class d WHERE d.oid = partdefid)),
        'key', (SELECT min(conname) FROM pg_constraint WHERE conrelid = partrelid AND contype = 'f'))
        FROM member WHERE oid = partdefid),
    'partman', (SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'pg_partman'))
FROM pg_partitioned_table
JOIN pg_class c ON c.oid = partrelid
JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
JOIN pg_type t ON t.oid = atttypid
WHERE partrelid = ($1 #>> '{}')::oid AND partstrat = 'r' AND partnatts = 1
