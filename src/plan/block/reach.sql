-- What a write to some tables sets off, or is checked against.
WITH RECURSIVE reached (oid, is_named) AS (
    SELECT given::oid, true FROM jsonb_array_elements_text($1 -> 'tables') given
    UNION
    SELECT conrelid, false FROM reached JOIN pg_constraint k ON confrelid = reached.oid AND contype = 'f'
    WHERE (confdeltype NOT IN ('a', 'r') AND (NOT is_named OR ($1 -> 'deletes')::boolean))
       OR (confupdtype NOT IN ('a', 'r') AND (NOT is_named OR EXISTS (
               SELECT FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey) AND $1 -> 'updated' ? attname)))
)
SELECT jsonb_build_object(
    'written', ARRAY(SELECT oid::bigint FROM reached WHERE NOT is_named),
    'runs_code', EXISTS (
        SELECT FROM reached JOIN pg_trigger ON tgrelid = reached.oid
        WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgname !~ '^@ANY@'
        UNION ALL
        SELECT FROM reached JOIN pg_rewrite ON ev_class = reached.oid WHERE ev_enabled <> 'D'),
    'keys', ARRAY(
        SELECT jsonb_build_array(attrelid::bigint, attname)
        FROM reached JOIN pg_constraint ON contype = 'f' AND reached.oid IN (conrelid, confrelid)
        JOIN pg_attribute ON (attrelid = conrelid AND attnum = ANY (conkey)) OR (attrelid = confrelid AND attnum = ANY (confkey))))
