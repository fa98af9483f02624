-- What a clone of this database lacks. $1 lists the tables whose rows are too many, or refer to such.
WITH relation AS (
    SELECT c.oid, relkind, jsonb_build_object('schema', nspname, 'name', relname) AS name,
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable,
           EXISTS (SELECT FROM pg_extension WHERE c.oid = ANY (extconfig)) AS is_of_extension
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'm', 'S') AND relpersistence <> 't'
)
SELECT jsonb_build_object(
    'hollow', ARRAY(SELECT name FROM relation
                    WHERE $1 @> to_jsonb(oid::bigint) OR relkind = 'm' OR is_of_extension OR row_security_active(oid)),
    'unreadable', ARRAY(SELECT name FROM relation WHERE NOT is_readable),
    'spare_extensions', ARRAY(
        SELECT extname FROM pg_extension e
        WHERE NOT EXISTS (SELECT FROM pg_available_extension_versions WHERE name = extname AND trusted)
          AND NOT EXISTS (
            SELECT FROM pg_depend member JOIN pg_depend use ON (use.refclassid, use.refobjid) = (member.classid, member.objid) AND use.deptype = 'n'
            WHERE member.refclassid = 'pg_extension'::regclass AND member.refobjid = e.oid AND member.deptype = 'e'
              AND use.classid::regclass::text IN ('pg_class', 'pg_attrdef', 'pg_constraint', 'pg_proc', 'pg_trigger', 'pg_type', 'pg_foreign_server', 'pg_rewrite', 'pg_policy')
              AND NOT EXISTS (
                SELECT FROM pg_depend own
                WHERE own.refclassid = 'pg_extension'::regclass AND own.deptype = 'e' AND own.objid IN (
                    use.objid, (SELECT ev_class FROM pg_rewrite WHERE oid = use.objid), (SELECT tgrelid FROM pg_trigger WHERE oid = use.objid),
                    (SELECT adrelid FROM pg_attrdef WHERE oid = use.objid), (SELECT polrelid FROM pg_policy WHERE oid = use.objid),
                    (SELECT conrelid FROM pg_constraint WHERE oid = use.objid))))),
    'settings', ARRAY(
        SELECT jsonb_build_array(name, reset_val) FROM pg_settings
        WHERE context = 'user' AND source IN ('database', 'database user', 'user') AND name !~ '_timeout$|tablespace'))
