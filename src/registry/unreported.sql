-- The changes of this login at which a command may have been interrupted. $1 names the program that asks.
SELECT to_jsonb(change) FROM (
    SELECT id, kind, table_name, statement, settings #>> '{values,search_path}' AS search_path,
           state = 'completed' AS is_completed, own.number AS entry,
           EXISTS (SELECT FROM recast.journal j WHERE id = ANY (j.changes) AND j.done > 0) AS follows_statements,
           ARRAY(SELECT unnest(outline) WHERE state = 'completed' INTERSECT SELECT unnest(recast.outline(table_name))) AS effect
    FROM recast.registry r LEFT JOIN recast.journal own ON own.program = $1 AND id = ANY (own.changes)
    WHERE login = session_user AND ending IS NULL AND CASE
        WHEN finished_at IS NULL THEN unreported OR own.program IS NOT NULL
        WHEN NOT unreported THEN false
        -- Another table has taken the name, and no unfinished transform has put it there.
        WHEN relation IS DISTINCT FROM recast.named_table(table_name) AND NOT EXISTS (
            SELECT FROM recast.claims replaced JOIN recast.claims successor USING (id)
            WHERE replaced.relation = r.relation AND successor.relation = recast.named_table(r.table_name)) THEN false
        -- The script's later statements may have undone the change themselves.
        WHEN NOT own.is_under_way OR id <> own.changes[cardinality(own.changes)] THEN true
        ELSE outline = '{}' OR outline && recast.outline(table_name) END
    ORDER BY created_at DESC
) change
