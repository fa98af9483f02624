-- The changes that rely on more than their own claims. A batch that has failed half way counts until
-- it is cancelled, or a later batch on its table sets one of its columns.
-- A tenant, $1, can upset only the recipes that name its schema, and a fleet may have thousands of others.
SELECT to_jsonb(claimant) FROM (
    SELECT id, kind, state, table_name, statement, progress, login = session_user AS ours, false AS ending,
           greatest(0, date_part('epoch', now() - created_at))::bigint AS age_seconds,
           concat(settings #>> '{values,search_path}', ' ', quote_ident(login)) AS path,
           ARRAY(SELECT relation::bigint FROM recast.claims c WHERE c.id = r.id) AS tables
    FROM recast.registry r
    WHERE CASE
        WHEN kind = 'recipe' THEN finished_at IS NULL AND ending IS NULL AND CASE WHEN $1 ~ '^\w+$'
            THEN concat_ws(' ', table_name, spec -> 'steps', settings #> '{values,search_path}') ~ ('\m' || $1 || '\M')
            ELSE true END
        WHEN finished_at IS NULL THEN state = 'validating' AND kind IN ('transform', 'revert')
            OR ending IS NULL AND kind IN ('batch', 'revert') AND EXISTS (SELECT FROM recast.claims c WHERE c.id = r.id)
            OR ending IS NULL AND tuning @> '{"is_aside": true}'
        WHEN kind = 'batch' AND state = 'failed' THEN spec #> '{cursor,changed}' <> '0' AND NOT EXISTS (
            SELECT FROM recast.registry later
            WHERE later.kind = 'batch' AND later.table_name = r.table_name AND later.created_at > r.created_at
              AND (later.state <> 'failed' OR later.spec #> '{cursor,changed}' <> '0')
              AND (later.spec -> 'columns' = r.spec -> 'columns'
                   OR later.spec -> 'columns' ?| ARRAY(SELECT jsonb_array_elements_text(r.spec -> 'columns'))))
        END
    ORDER BY created_at) claimant
