SELECT undo FROM relation r, LATERAL (
    SELECT format('ALTER PUBLICATION %I DROP TABLE ONLY %s', p.pubname, r.name)
    FROM pg_publication_rel m JOIN pg_publication p ON p.oid = m.prpubid WHERE m.prrelid = r.oid
    UNION ALL
    SELECT format('DROP TRIGGER %I ON %s', t.tgname, r.name) FROM pg_trigger t
    WHERE t.tgrelid = r.oid AND NOT t.tgisinternal AND t.tgparentid = 0
      AND (SELECT pronamespace::regnamespace::text FROM pg_proc WHERE oid = t.tgfoid) !~ '^(recast|@WORKSPACE@)$'
    UNION ALL
    SELECT format('DROP POLICY %I ON %s', polname, r.name) FROM pg_policy WHERE polrelid = r.oid
    UNION ALL
    SELECT format('DROP RULE %I ON %s', rulename, r.name) FROM pg_rewrite WHERE ev_class = r.oid AND rulename <> '_RETURN'
    UNION ALL
    SELECT format('ALTER TABLE ONLY %s DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY', r.name)
    WHERE r.relrowsecurity OR r.relforcerowsecurity
    UNION ALL
    -- Under a publication of all tables, the identity is what lets us delete.
    SELECT format('ALTER TABLE ONLY %s REPLICA IDENTITY DEFAULT', r.name)
    WHERE r.relkind IN ('r', 'p') AND r.relreplident <> 'd' AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables)
    UNION ALL
    SELECT format('COMMENT ON %s %s IS NULL', CASE WHEN d.objsubid = 0 THEN i.type ELSE 'COLUMN' END, i.identity)
    FROM pg_description d, pg_identify_object(d.classoid, d.objoid, d.objsubid) i
    WHERE d.objoid = r.oid AND d.classoid = 'pg_class'::regclass) attachment (undo)
