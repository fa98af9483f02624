-- A catalog that awaits its upgrade knows only the unfinished change at which a script stopped.
SELECT to_jsonb(change) FROM (
    SELECT id, kind, table_name, statement, settings #>> '{values,search_path}' AS search_path,
           false AS is_completed, true AS in_script, position
    FROM recast.registry
    WHERE login = session_user AND ending IS NULL AND finished_at IS NULL AND script = $1
    ORDER BY created_at DESC
) change
