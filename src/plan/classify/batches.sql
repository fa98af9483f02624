-- The key by which a statement can be cut into batches, and all that would give those another meaning.
WITH RECURSIVE given AS (
    SELECT c.oid, c.oid::regclass AS name, c.relkind, $1 -> 'columns' AS columns, $1 -> 'columns' <> '[]' AS is_update,
           ($1 ->> 'into')::oid AS filled
    FROM pg_class c WHERE c.oid = ($1 ->> 'table')::oid
), tree (oid) AS (
    SELECT oid FROM given
    UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid WHERE $1 -> 'only' = 'false'
), written (oid) AS (
    SELECT coalesce(filled, oid) FROM given
    UNION SELECT inhrelid FROM given, written JOIN pg_inherits ON inhparent = written.oid WHERE $1 -> 'only' = 'false' OR filled IS NOT NULL
), assigned AS (
    SELECT attrelid, array_agg(attnum) AS numbers FROM given, tree JOIN pg_attribute ON attrelid = tree.oid
    WHERE columns ? attname GROUP BY attrelid
), key AS (
    SELECT i.indisprimary, i.indimmediate, i.indkey::int2[] && s.numbers AS is_assigned, parts.*
    FROM given g JOIN pg_index i ON i.indrelid = g.oid LEFT JOIN assigned s ON s.attrelid = g.oid, LATERAL (
        SELECT jsonb_agg(jsonb_build_array(a.attname, format_type(a.atttypid, a.atttypmod)) ORDER BY k) AS columns,
               count(*) = i.indnkeyatts AND bool_and(a.attnotnull AND c.opcdefault AND i.indoption[k] = 0
                                                     AND i.indcollation[k] = a.attcollation) AS is_usable,
               CASE WHEN count(DISTINCT n.oid) = 1 THEN min(n.nspname::text) END AS operators,
               bool_and(n.nspname = ANY (($1 ->> 'path')::text[])) AS is_visible
        FROM generate_series(0, i.indnkeyatts - 1) k
        JOIN pg_attribute a ON a.attrelid = g.oid AND a.attnum = i.indkey[k]
        JOIN pg_opclass c ON c.oid = i.indclass[k] JOIN pg_namespace n ON n.oid = c.opcnamespace) parts
    WHERE i.indisunique AND NOT i.indisexclusion AND i.indisvalid AND i.indpred IS NULL AND parts.is_usable
    ORDER BY i.indimmediate DESC, i.indisprimary DESC, is_assigned, i.indnkeyatts, i.indexrelid LIMIT 1
), scan AS (
    SELECT name::regclass::oid AS oid, count(*) AS times FROM jsonb_array_elements_text($1 -> 'scans') name GROUP BY 1
), acting_key AS (
    SELECT c.* FROM given g, pg_constraint c LEFT JOIN assigned s ON s.attrelid = c.confrelid
    WHERE c.contype = 'f' AND (NOT g.is_update OR c.confkey && s.numbers OR c.confrelid NOT IN (TABLE tree))
), reached (oid) AS (
    TABLE written
    UNION SELECT conrelid FROM given, reached JOIN acting_key ON confrelid = reached.oid
    WHERE (filled IS NULL OR $1 -> 'words' ? 'update') AND (confupdtype NOT IN ('a', 'r') OR (NOT is_update AND confdeltype NOT IN ('a', 'r')))
), trigger AS (
    SELECT t.* FROM given, reached JOIN pg_trigger t ON t.tgrelid = reached.oid
    WHERE tgfoid::regproc::text !~ '^@WORKSPACE@\.' AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & CASE WHEN filled IS NOT NULL THEN 20 WHEN is_update THEN 16 ELSE 24 END <> 0
), code (oid, is_called, words) AS (
    -- The functions that the statement calls or sets off, and those that they name in turn.
    SELECT p.oid, p.prorettype <> 'trigger'::regtype, regexp_split_to_array(lower(coalesce(pg_get_function_sqlbody(p.oid), p.prosrc)), '\W+')
    FROM pg_proc p WHERE p.oid IN (SELECT tgfoid FROM trigger) OR (p.oid >= 16384 AND $1 -> 'calls' ? p.proname)
    UNION
    SELECT p.oid, c.is_called, regexp_split_to_array(lower(coalesce(pg_get_function_sqlbody(p.oid), p.prosrc)), '\W+')
    FROM code c JOIN pg_proc p ON p.oid >= 16384 AND lower(p.proname) = ANY (c.words)
), named AS (
    SELECT c.oid AS function, c.is_called, r.oid AS relation
    FROM code c JOIN pg_class r ON r.oid IN (TABLE reached UNION SELECT oid FROM scan)
    WHERE c.words @> regexp_split_to_array(lower(r.relname), '\W+') OR 'execute' = ANY (c.words)
), obstacle (object, cause, remedy) AS (
    SELECT format('table %s', name), 'has no primary key, nor a unique index on columns that are NOT NULL', 'Add one first.'
    FROM given WHERE NOT EXISTS (TABLE key)
    UNION SELECT 'the statement', 'changes the key by which the batches go', 'Run it without batches.' FROM key WHERE is_assigned
    UNION SELECT 'the key', 'is deferrable, so two rows may share it while the application moves them', 'Add a unique index that is not.'
    FROM key WHERE NOT indimmediate
    UNION SELECT format('table %s', oid::regclass), format('does not belong to role %I, which must add a trigger to follow its keys', current_user),
           'Run it as the owner.'
    FROM tree JOIN pg_class USING (oid) WHERE NOT pg_has_role(relowner, 'USAGE')
    UNION SELECT format('role %I', current_user), 'may not create the schema that holds the log of changed keys',
           'Ask the database''s owner for GRANT CREATE ON DATABASE.'
    WHERE NOT has_database_privilege(current_database(), 'CREATE')
    UNION SELECT format('temporary object %I', name), 'belongs to this session, and the batches run in another',
           'Make it an ordinary one, and drop it afterwards.'
    FROM (SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
          UNION SELECT typname FROM pg_type WHERE typnamespace = pg_my_temp_schema()
          UNION SELECT proname FROM pg_proc WHERE pronamespace = pg_my_temp_schema()) own (name)
    WHERE pg_my_temp_schema() <> 0 AND ($1 -> 'words' ? name OR EXISTS (SELECT FROM code WHERE lower(name) = ANY (words)))
    UNION SELECT 'the key', 'has a type whose operators are not on the search path', 'Add their schema to it.' FROM key
    WHERE operators IS NULL AND NOT is_visible
    UNION SELECT format('table %s', name), 'has children, which its key does not cover', 'Run it on each table, with ONLY.'
    FROM given WHERE relkind = 'r' AND EXISTS (TABLE tree OFFSET 1)
    UNION SELECT format('table %s', name), 'has row security, which would see another statement', 'Run it as the owner, or with BYPASSRLS.'
    FROM given WHERE row_security_active(oid)
    UNION SELECT format('rule %I', rulename), 'would rewrite each batch by itself', 'Run it without batches.'
    FROM given g JOIN pg_rewrite ON ev_class = coalesce(filled, g.oid)
    WHERE ev_enabled <> 'D' AND ev_type::text = CASE WHEN filled IS NOT NULL THEN '3' WHEN is_update THEN '2' ELSE '4' END
    UNION SELECT 'the statement', format('reads other rows of %s, and so would see what earlier batches have done', name),
           'Put what it reads into a table of its own first. If it fires no trigger, you can run it by itself with `apply --rewrite` instead.'
          FROM given, scan s WHERE s.oid IN (TABLE tree) AND s.times > 1 AND filled IS NULL
    UNION SELECT 'the statement', format('reads %s, and so would see what earlier batches have put there', s.oid::regclass),
                 'Leave out the rows that are there already with ON CONFLICT DO NOTHING.'
          FROM given, scan s WHERE s.oid IN (TABLE written) AND filled IS NOT NULL
    UNION SELECT 'the statement', format('reads %s, which its earlier batches may change through a foreign key or a trigger', s.oid::regclass),
           'Put what it reads into a table of its own first.'
    FROM scan s WHERE s.oid NOT IN (TABLE written) AND s.oid IN (TABLE reached UNION SELECT relation FROM named WHERE NOT is_called)
    UNION SELECT format('function %s', function::regproc), format('may read %s, and so see what earlier batches have done', relation::regclass),
           'Put what it reads into a table of its own first.'
    FROM named WHERE is_called AND relation IN (TABLE reached)
    UNION SELECT format('function %I', proname), 'is volatile, and a subquery or a join would call it again for each batch',
           'Put its values into a table of their own first.'
    FROM pg_proc WHERE $1 -> 'has_query' = 'true' AND $1 -> 'calls' ? proname AND provolatile = 'v'
    UNION SELECT format('foreign key %I', conname), 'ties the rows of one batch to those of another', 'Run it without batches.'
    FROM given, acting_key
    WHERE conrelid IN (TABLE written) AND confrelid IN (TABLE written) AND conparentid = 0
            AND (is_update OR filled IS NOT NULL OR confdeltype <> 'c')
    UNION SELECT format('constraint %I', conname), 'is deferrable, and would be checked after each batch', 'Run the statement by itself with `apply --rewrite` instead.'
    FROM assigned JOIN pg_constraint ON conrelid = attrelid WHERE contype IN ('p', 'u', 'x') AND condeferrable AND conkey && numbers
)
SELECT jsonb_build_object(
    'tables', ARRAY(SELECT oid::bigint FROM tree UNION SELECT oid::bigint FROM written),
    'files', ARRAY(SELECT pg_relation_filenode(oid)::bigint FROM (TABLE tree UNION TABLE written) own WHERE pg_relation_filenode(oid) IS NOT NULL),
    'key', (SELECT columns FROM key),
    'operators', (SELECT operators FROM key),
    'size', (SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0) FROM tree JOIN pg_class USING (oid) WHERE relkind = 'r'),
    'numbers', (SELECT coalesce(max(numbers), '{}') FROM given JOIN assigned ON attrelid = oid),
    'generated', ARRAY(SELECT attname FROM given JOIN pg_attribute ON attrelid = oid WHERE attgenerated <> ''),
    'has_triggers', EXISTS (TABLE trigger),
    'obstacles', ARRAY(SELECT to_jsonb(obstacle) FROM obstacle ORDER BY object, cause),
    'notes', ARRAY(SELECT format('Trigger %I fires once for each batch.', tgname) FROM given g JOIN trigger ON tgrelid = coalesce(filled, g.oid)
                   WHERE tgtype & 1 = 0 ORDER BY tgname))
