-- The schemas of old tables that a schema-only dump has brought here: no change of this database
-- made them, their tables have never held a row, and nothing outside them depends on them.
WITH old AS (
    SELECT oid, nspname, substring(nspname FROM '^(@WORKSPACE@)') AS workspace FROM pg_namespace
    WHERE nspname ~ '^@WORKSPACE@@RETIRED@$'
      AND NOT EXISTS (SELECT FROM recast.registry WHERE right(id::text, 12) = substring(nspname FROM '^@WORKSPACE@'))
)
SELECT array_agg(nspname::text) FROM old GROUP BY workspace
HAVING bool_and(
    NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = old.oid AND relkind = 'r' AND pg_relation_size(oid) > 0)
    AND pg_has_role((SELECT nspowner FROM pg_namespace n WHERE n.oid = old.oid), 'USAGE')
    AND NOT EXISTS (
        SELECT FROM (
            SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = old.oid
            UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = old.oid
        ) member
        JOIN pg_depend d ON (d.refclassid, d.refobjid) = (member.classid, member.objid) AND d.deptype = 'n'
        CROSS JOIN pg_identify_object(d.classid, d.objid, 0) dependent
        WHERE dependent.identity !~ ('(^| on |\mfor )' || old.workspace || '@RETIRED@\.')))
