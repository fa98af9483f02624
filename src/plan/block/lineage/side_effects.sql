-- What a write would do beside changing its own rows, each with whether that is to fire a trigger.
WITH RECURSIVE tree (oid) AS (
    SELECT ($1 ->> 'table')::oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
), target AS (
    SELECT oid, ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = oid AND $1 -> 'columns' ? attname) AS columns,
           $1 ->> 'verb' AS verb,
           ARRAY['A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END] AS firing
    FROM tree
)
SELECT jsonb_build_array(effect, is_trigger) FROM target t, LATERAL (
    SELECT format('would fire trigger %I', tgname), true FROM pg_trigger
    WHERE tgrelid = t.oid AND NOT tgisinternal AND tgenabled::text = ANY (firing) AND NOT $1 -> 'folded' ? tgname
      AND tgtype & CASE verb WHEN 'INSERT' THEN 4 WHEN 'DELETE' THEN 8 ELSE 16 END <> 0
      AND (verb <> 'UPDATE' OR tgattr = '' OR tgattr::int2[] && t.columns)
    UNION ALL
    SELECT format('would be rewritten by rule %I', rulename), false FROM pg_rewrite
    WHERE ev_class = t.oid AND ev_enabled::text = ANY (firing)
      AND ev_type::text = CASE verb WHEN 'UPDATE' THEN '2' WHEN 'INSERT' THEN '3' ELSE '4' END
    UNION ALL
    SELECT format('would fire the action of foreign key %I', conname), false FROM pg_constraint
    WHERE confrelid = t.oid AND CASE verb WHEN 'UPDATE' THEN confkey && t.columns AND (confupdtype NOT IN ('a', 'r') OR NOT convalidated)
                                          WHEN 'DELETE' THEN confdeltype NOT IN ('a', 'r') OR NOT convalidated END
    UNION ALL
    SELECT format('would be checked against constraint %I, which is not valid', conname), false FROM pg_constraint
    WHERE conrelid = t.oid AND NOT convalidated AND CASE verb WHEN 'UPDATE' THEN contype <> 'f' OR conkey && t.columns ELSE verb = 'INSERT' END
    UNION ALL
    SELECT 'could move rows to another partition', false FROM pg_partitioned_table
    WHERE partrelid = t.oid AND verb = 'UPDATE' AND (partattrs::int2[] && t.columns OR partexprs IS NOT NULL)
    UNION ALL
    SELECT 'would send its rows to partitions', false FROM pg_partitioned_table WHERE partrelid = t.oid AND verb = 'INSERT'
    UNION ALL
    SELECT 'is subject to row security', false WHERE row_security_active(t.oid)
) effects (effect, is_trigger)
UNION ALL
SELECT jsonb_build_array(format('would be sent to the subscribers of publication %I', pubname), false) FROM pg_publication_tables
WHERE $1 -> 'real' @> jsonb_build_array(jsonb_build_object('schema', schemaname, 'name', tablename))
