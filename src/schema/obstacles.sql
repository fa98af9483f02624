-- What keeps these tables from being swapped, each with its remedy.
WITH given AS (
    SELECT key AS part, jsonb_array_elements_text(value)::oid AS oid FROM jsonb_each($1)
), relation AS MATERIALIZED (
    SELECT c.*, c.oid::regclass AS name, g.part FROM given g JOIN pg_class c ON c.oid = g.oid
    WHERE g.part IN ('tables', 'remade_views', 'repointed_views', 'hosts')
), object (catalog, oid, owner, namespace, remade) AS MATERIALIZED (
    SELECT 'pg_class'::regclass, oid, relowner, CASE WHEN part <> 'hosts' THEN relnamespace END, part IN ('tables', 'remade_views')
    FROM relation
    UNION ALL
    SELECT 'pg_proc', p.oid, proowner, pronamespace, p.oid IN (SELECT oid FROM given WHERE part = 'remade_functions')
    FROM given g JOIN pg_proc p ON p.oid = g.oid WHERE g.part = 'pg_proc'
    UNION ALL
    SELECT 'pg_statistic_ext', s.oid, stxowner, stxnamespace, true
    FROM given g JOIN pg_statistic_ext s ON s.oid = g.oid WHERE g.part = 'pg_statistic_ext'
), obstacle (object, cause, remedy) AS (
    SELECT pg_describe_object(catalog, oid, 0), format('belongs to role %s', owner::regrole),
           'Run the change as a member of that role.'
    FROM object WHERE NOT pg_has_role(owner, 'USAGE')
    UNION ALL
    SELECT format('schema %s', namespace::regnamespace), format('does not let role %I create in it', current_user),
           'Grant that role CREATE on the schema.'
    FROM object WHERE NOT has_schema_privilege(namespace, 'CREATE')
    UNION ALL
    SELECT pg_describe_object(o.catalog, o.oid, 0), 'is tied to ' || pg_describe_object(d.refclassid, d.refobjid, 0),
           'Untie it with ALTER EXTENSION ... DROP or NO DEPENDS ON EXTENSION, and tie it again afterwards.'
    FROM (SELECT catalog, oid FROM object WHERE remade
          UNION ALL
          SELECT catalog::regclass, oid FROM given g, LATERAL (VALUES (g.part)) named (catalog) WHERE g.part IN ('pg_class', 'pg_trigger')) o
    JOIN pg_depend d ON d.classid = o.catalog AND d.objid = o.oid WHERE d.deptype IN ('e', 'x')
    UNION ALL
    SELECT pg_describe_object(o.catalog, o.oid, 0), 'has a security label', 'Remove the label, and set it again afterwards.'
    FROM object o JOIN pg_seclabel l ON l.objoid = o.oid AND l.classoid = o.catalog WHERE o.remade
    UNION ALL
    SELECT pg_describe_object('pg_class'::regclass, r.oid, 0), rule.cause, rule.remedy
    FROM relation r, LATERAL (VALUES
        (r.relkind = 'f', 'keeps its rows elsewhere', 'Detach it, and attach it again afterwards.'),
        (r.relkind = 'm', 'is a materialized view', 'Run the statement at a quiet time.'),
        (r.oid < 16384 OR r.relnamespace::regnamespace::text = 'recast', 'is a catalog', 'Run the statement at a quiet time.'),
        (EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = r.oid),
         'is fed by a logical subscription, which would drop its changes after the swap',
         'Take the table out of the subscription first.'),
        (EXISTS (SELECT FROM pg_publication_rel m WHERE prrelid = r.oid AND to_jsonb(m) @> '{"prexcept": true}'),
         'is an exception to a publication of all tables, which would publish its copy', 'Run the statement at a quiet time.'),
        (EXISTS (SELECT FROM pg_inherits WHERE inhrelid = r.oid AND inhdetachpending),
         'is half detached', 'Run ALTER TABLE ... DETACH PARTITION ... FINALIZE.'),
        (row_security_active(r.oid), format('hides rows from role %I by forced row security', current_user),
         'Run the change as a role with BYPASSRLS.'),
        (NOT has_table_privilege(r.oid, 'SELECT') OR NOT has_table_privilege(r.oid, 'TRIGGER')
             OR NOT has_table_privilege(r.oid, 'UPDATE, DELETE, TRUNCATE'),
         format('does not let role %I read it, lock it and add a trigger', current_user), 'Grant SELECT, UPDATE and TRIGGER on it.')
    ) rule (applies, cause, remedy)
    WHERE r.part = 'tables' AND rule.applies
    UNION ALL
    SELECT pg_describe_object('pg_constraint'::regclass, c.oid, 0), 'has a trigger that is not in its normal state',
           'Run ALTER TABLE ... ENABLE TRIGGER ALL on both of its tables.'
    FROM given g JOIN pg_constraint c ON c.oid = g.oid
    WHERE g.part = 'pg_constraint' AND EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = c.oid AND tgenabled <> 'O')
    UNION ALL
    SELECT pg_describe_object('pg_class'::regclass, m.oid, 0),
           format('would be filled before row security on %s applies to its owner', t.name),
           'Drop it, and create it again afterwards.'
    FROM relation m JOIN pg_roles o ON o.oid = m.relowner, relation t
    WHERE m.part = 'remade_views' AND m.relkind = 'm' AND t.part = 'tables' AND t.relrowsecurity
      AND NOT (o.rolsuper OR o.rolbypassrls OR (pg_has_role(o.oid, t.relowner, 'USAGE') AND NOT t.relforcerowsecurity))
)
SELECT DISTINCT to_jsonb(obstacle) FROM obstacle
