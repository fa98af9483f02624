-- What the choice of partitions needs to know of a table and one of its columns.
SELECT jsonb_build_object(
    'type_name', base.type,
    'limit', CASE base.type::text
        WHEN 'smallint' THEN '32768' WHEN 'integer' THEN '2147483648' WHEN 'bigint' THEN '9223372036854775808'
        WHEN 'numeric' THEN concat('1e', coalesce(digits[1]::int - digits[2]::int, 1000)) END,
    'partitions', (SELECT count(*) FROM pg_inherits WHERE inhparent = c.oid),
    'key', (SELECT jsonb_build_array(split_part(pg_get_partkeydef(c.oid), ' ', 1),
                                     (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = partattrs[0] AND partnatts = 1))
            FROM pg_partitioned_table WHERE partrelid = c.oid))
FROM pg_class c
LEFT JOIN LATERAL (
    SELECT coalesce(nullif(typbasetype, 0), t.oid)::regtype, greatest(atttypmod, typtypmod)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = c.oid AND attname = $1 ->> 'column' AND attnum > 0) base (type, modifier) ON true
CROSS JOIN regexp_match(format_type(base.type, base.modifier), '(\d+),(-?\d+)') digits
WHERE c.oid = ($1 ->> 'table')::oid
