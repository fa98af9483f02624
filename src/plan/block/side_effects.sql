-- What an UPDATE of some columns, or a DELETE, would do beside changing its own rows.
WITH RECURSIVE tree (oid) AS (
    SELECT ($1 ->> 'table')::oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
), target AS (
    SELECT oid, ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = oid AND $1 -> 'columns' ? attname) AS columns,
           $1 -> 'columns' <> '[]' AS is_update,
           ARRAY['A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END] AS firing
    FROM tree
)
SELECT to_jsonb(effect) FROM target t, LATERAL (
    SELECT format('would fire trigger %I', tgname) FROM pg_trigger
    WHERE tgrelid = t.oid AND NOT tgisinternal AND tgenabled::text = ANY (firing)
      AND tgtype & CASE WHEN is_update THEN 16 ELSE 8 END <> 0 AND (NOT is_update OR tgattr = '' OR tgattr::int2[] && t.columns)
    UNION ALL
    SELECT format('would be rewritten by rule %I', rulename) FROM pg_rewrite
    WHERE ev_class = t.oid AND ev_enabled::text = ANY (firing) AND ev_type::text = CASE WHEN is_update THEN '2' ELSE '4' END
    UNION ALL
    SELECT format('would fire the action of foreign key %I', conname) FROM pg_constraint
    WHERE confrelid = t.oid AND CASE WHEN is_update THEN confkey && t.columns AND (confupdtype NOT IN ('a', 'r') OR NOT convalidated)
                                     ELSE confdeltype NOT IN ('a', 'r') OR NOT convalidated END
    UNION ALL
    SELECT format('would be checked against constraint %I, which is not valid', conname) FROM pg_constraint
    WHERE conrelid = t.oid AND is_update AND NOT convalidated AND (contype <> 'f' OR conkey && t.columns)
    UNION ALL
    SELECT 'could move rows to another partition' FROM pg_partitioned_table
    WHERE partrelid = t.oid AND is_update AND (partattrs::int2[] && t.columns OR partexprs IS NOT NULL)
    UNION ALL
    SELECT 'is subject to row security' WHERE row_security_active(t.oid)
) effects (effect)
UNION ALL
SELECT to_jsonb(format('would be sent to the subscribers of publication %I', pubname)) FROM pg_publication_tables
WHERE $1 -> 'real' @> jsonb_build_array(jsonb_build_object('schema', schemaname, 'name', tablename))
