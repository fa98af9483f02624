-- Triggers, and then their states. A partition's copy of a trigger comes with its parent's.
SELECT 'pg_trigger' AS catalog, t.oid, r.oid AS host, 'swap' AS stage, r.depth AS rank,
       nullif(concat_ws('; ',
           CASE WHEN t.tgparentid = 0 THEN pg_get_triggerdef(t.oid) END,
           format('ALTER TABLE ONLY %s ', r.name)
               || CASE t.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END
               || format(' TRIGGER %I', t.tgname)), '') AS create,
       CASE WHEN t.tgparentid = 0 THEN format('DROP TRIGGER %I ON %s', t.tgname, r.name) END AS drop
FROM dependent d
JOIN pg_trigger t ON t.oid = d.oid
JOIN relation r ON r.oid = t.tgrelid
WHERE d.catalog = 'pg_trigger'
