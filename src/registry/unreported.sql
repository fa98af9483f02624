SELECT to_jsonb(change) FROM (
    SELECT id, kind, table_name, statement, settings #>> '{values,search_path}' AS search_path,
           state = 'completed' AS is_completed, coalesce(script = $1, false) AS in_script, position, script_done,
           ARRAY(SELECT unnest(outline) WHERE state = 'completed' INTERSECT SELECT unnest(recast.outline(table_name))) AS effect
    FROM recast.registry r
    WHERE login = session_user AND ending IS NULL AND CASE
        WHEN finished_at IS NULL THEN unreported OR script = $1
        WHEN NOT unreported THEN false
        -- Another table has taken the name, and no unfinished transform has put it there.
        WHEN relation IS DISTINCT FROM recast.named_table(table_name) AND NOT EXISTS (
            SELECT FROM recast.claims replaced JOIN recast.claims successor USING (id)
            WHERE replaced.relation = r.relation AND successor.relation = recast.named_table(r.table_name)) THEN false
        -- A script's later statements may have undone it themselves.
        WHEN script = $1 AND script_done IS NOT NULL THEN true
        ELSE outline = '{}' OR outline && recast.outline(table_name) END
    ORDER BY created_at DESC
) change
