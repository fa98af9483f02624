-- The tables and their neighbours: what CREATE TABLE and the copy need to know of each.
SELECT jsonb_build_object(
    'oid', c.oid::bigint,
    'name', jsonb_build_object('schema', n.nspname, 'name', c.relname),
    'partitioned_by', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END,
    'bound', pg_get_expr(c.relpartbound, c.oid),
    'parents', ARRAY(SELECT jsonb_build_object('schema', pn.nspname, 'name', p.relname)
                     FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
                     WHERE i.inhrelid = c.oid ORDER BY i.inhseqno),
    'unlogged', c.relpersistence = 'u',
    'access_method', (SELECT amname FROM pg_am WHERE oid = c.relam),
    'tablespace', (SELECT spcname FROM pg_tablespace WHERE oid = c.reltablespace),
    'options', ARRAY(SELECT format('%I = %L', option_name, option_value) FROM pg_options_to_table(c.reloptions))
            || ARRAY(SELECT format('toast.%I = %L', option_name, option_value)
                     FROM pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))),
    'lockable', has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE'),
    'columns', ARRAY(
        SELECT jsonb_build_object(
            'number', a.attnum,
            'name', a.attname,
            'type', format_type(a.atttypid, a.atttypmod),
            'collation', nullif(a.attcollation, 0)::regcollation::text,
            'generated', (SELECT format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(d.adbin, d.adrelid),
                                        CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
                          FROM pg_attrdef d WHERE a.attgenerated <> '' AND d.adrelid = c.oid AND d.adnum = a.attnum),
            'local', a.attislocal,
            'type_default', (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = a.atttypid),
            'missing', CASE WHEN a.atthasmissing THEN a.attmissingval::text END)
        FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),
    'key', ARRAY(
        SELECT jsonb_build_object('column', a.attname, 'equals', format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname))
        FROM pg_index i
        CROSS JOIN generate_series(0, i.indnkeyatts - 1) k
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[k]
        JOIN pg_opclass oc ON oc.oid = i.indclass[k]
        JOIN pg_amop ao ON (ao.amopfamily, ao.amoplefttype, ao.amoprighttype, ao.amopstrategy)
                         = (oc.opcfamily, oc.opcintype, oc.opcintype, 3)
        JOIN pg_operator o ON o.oid = ao.amopopr
        WHERE i.indrelid = c.oid AND i.indisprimary AND NOT i.indisexclusion ORDER BY k),
    'shape', (@SHAPE@))
FROM jsonb_array_elements_text($1) given
JOIN pg_class c ON c.oid = given::oid
JOIN pg_namespace n ON n.oid = c.relnamespace
