WITH RECURSIVE reached (oid) AS (
    SELECT unnest('{@TABLES@}'::oid[])
    UNION
    SELECT other FROM reached, LATERAL (
        SELECT conrelid FROM pg_catalog.pg_constraint WHERE confrelid = reached.oid
        UNION ALL SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = reached.oid
        UNION ALL SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = reached.oid) next (other))
SELECT to_json(ARRAY(SELECT oid::bigint FROM reached))
