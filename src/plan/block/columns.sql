-- The columns of some tables, with what it takes to assign a value to each.
SELECT jsonb_build_array(c.oid::bigint, jsonb_build_object(
    'ancestors', ARRAY(WITH RECURSIVE up (oid) AS (SELECT c.oid UNION SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = up.oid)
                       SELECT oid::bigint FROM up),
    'name', c.relname,
    'checks', ARRAY(
        SELECT jsonb_build_object('name', conname, 'sql', pg_get_expr(conbin, c.oid), 'columns', ARRAY(
                   SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (conkey) AND attnum > 0 ORDER BY attnum))
        FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND convalidated AND 0 < ALL (conkey) ORDER BY conname),
    'columns', ARRAY(
        SELECT jsonb_build_object(
            'number', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'local', a.attislocal,
            'collation', nullif(nullif(a.attcollation, 0), 100)::regcollation::text,
            'generated', CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, c.oid) END,
            'type_default', (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = a.atttypid),
            'default', pg_get_expr(d.adbin, c.oid),
            'is_collatable', a.attcollation <> 0,
            'is_domain', (SELECT typtype = 'd' FROM pg_type WHERE oid = a.atttypid),
            'is_identity', a.attidentity <> '',
            'is_required', a.attnotnull AND NOT EXISTS (
                SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND conkey = ARRAY[a.attnum] AND NOT convalidated),
            'sequence', (SELECT jsonb_build_object('schema', n.nspname, 'name', s.relname)
                         FROM pg_class s JOIN pg_namespace n ON n.oid = s.relnamespace
                         WHERE s.oid = pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass),
            'limit', (
                WITH RECURSIVE inside (type, modifier, is_element) AS (
                    SELECT a.atttypid, a.atttypmod, false
                    UNION ALL
                    SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
                           CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END, is_element OR t.typtype <> 'd'
                    FROM inside JOIN pg_type t ON t.oid = type WHERE t.typtype = 'd' OR t.typcategory = 'A')
                SELECT jsonb_build_object('base', t.typname, 'modifier', modifier, 'is_element', is_element,
                                          'unlimited', CASE WHEN a.atttypmod >= 0 THEN format_type(a.atttypid, -1) END)
                FROM inside JOIN pg_type t ON t.oid = type
                WHERE modifier >= 0 AND type = ANY (ARRAY['varchar', 'bpchar', 'bit', 'varbit']::regtype[]::oid[])))
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum)))
FROM jsonb_array_elements_text($1) given JOIN pg_class c ON c.oid = given::oid
