SELECT coalesce((
    SELECT jsonb_build_object(
        'oid', c.oid::bigint,
        'name', jsonb_build_object('schema', n.nspname, 'name', c.relname),
        'kind', c.relkind,
        'temporary', c.relpersistence = 't',
        'owned', pg_has_role(c.relowner, 'USAGE'),
        'lockable', c.relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE'),
        'table', CASE WHEN t.oid <> c.oid THEN jsonb_build_object('schema', n.nspname, 'name', t.relname) END,
        'table_oid', t.oid::bigint,
        'table_kind', t.relkind)
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_class t ON t.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid), c.oid)
    WHERE c.oid = wanted.oid), 'null')
FROM (SELECT @OID@::oid, position FROM jsonb_array_elements_text($1) WITH ORDINALITY given (name, position) OFFSET 0) wanted (oid, position)
ORDER BY wanted.position
