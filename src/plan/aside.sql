-- All that would go with the table @TABLE@: what can be moved aside, the foreign keys that join that to other tables, and the rest.
WITH RECURSIVE reached (oid, depth) AS (
    SELECT @TABLE@::oid, 0
    UNION
    SELECT next.oid, depth + 1 FROM reached, LATERAL (
        SELECT inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = reached.oid AND relispartition
        UNION
        SELECT ev_class FROM pg_depend JOIN pg_rewrite w ON (classid, objid) = (w.tableoid, w.oid)
        WHERE (refclassid, refobjid) = ('pg_class'::regclass, reached.oid) AND rulename = '_RETURN' AND ev_class <> reached.oid) next (oid)
    WHERE depth < 100
), moved AS (SELECT oid, max(depth) AS depth FROM reached GROUP BY oid),
named AS NOT MATERIALIZED (
    SELECT c.oid, relkind, jsonb_build_object('schema', nspname, 'name', relname) AS name
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
), link AS (
    SELECT * FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (SELECT oid FROM moved)) <> (confrelid IN (SELECT oid FROM moved))
), beneath (oid) AS (
    SELECT oid FROM moved
    UNION
    SELECT refobjid FROM beneath JOIN pg_rewrite w ON ev_class = beneath.oid
    JOIN pg_depend ON (classid, objid, refclassid) = (w.tableoid, w.oid, 'pg_class'::regclass)
), part (catalog, oid) AS (
    SELECT 'pg_class'::regclass::oid, oid FROM moved
    UNION SELECT t.tableoid, unnest(ARRAY[t.oid, typarray]) FROM moved JOIN pg_type t ON typrelid = moved.oid
    UNION SELECT classid, objid FROM moved JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, moved.oid)
    WHERE classid = 'pg_class'::regclass AND objsubid = 0 AND deptype IN ('a', 'i')
)
SELECT jsonb_build_object(
    'moved', ARRAY(SELECT jsonb_build_object('name', name, 'kind', relkind) FROM moved JOIN named USING (oid) ORDER BY depth, oid),
    'keys', ARRAY(
        SELECT jsonb_build_object(
            'name', conname, 'child', child.name, 'parent', parent.name, 'is_valid', convalidated,
            'definition', pg_get_constraintdef(link.oid), 'comment', obj_description(link.oid, 'pg_constraint'),
            'pairs', ARRAY(SELECT jsonb_build_array(own.attname, other.attname) FROM unnest(conkey, confkey) pair (own, other)
                           JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, pair.own)
                           JOIN pg_attribute other ON (other.attrelid, other.attnum) = (confrelid, pair.other) ORDER BY 1))
        FROM link JOIN named child ON child.oid = conrelid JOIN named parent ON parent.oid = confrelid ORDER BY link.oid),
    'beneath', ARRAY(SELECT oid::bigint FROM beneath WHERE oid NOT IN (SELECT oid FROM moved) ORDER BY 1),
    'others', ARRAY(
        SELECT pg_describe_object(classid, objid, objsubid) FROM part JOIN pg_depend ON (refclassid, refobjid) = (catalog, part.oid)
        WHERE (classid, objid) NOT IN (TABLE part) AND CASE classid
            WHEN 'pg_class'::regclass THEN (SELECT coalesce(min(@TABLE@), 0) FROM pg_index WHERE indexrelid = objid)
            WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = objid)
            WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = objid)
            WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = objid)
            WHEN 'pg_trigger'::regclass THEN (SELECT CASE WHEN tgisinternal THEN @TABLE@ ELSE tgrelid END FROM pg_trigger WHERE oid = objid)
            WHEN 'pg_constraint'::regclass THEN (SELECT CASE contype WHEN 'f' THEN @TABLE@ ELSE conrelid END FROM pg_constraint WHERE oid = objid)
            ELSE 0 END NOT IN (SELECT oid FROM moved)
        UNION SELECT pg_describe_object('pg_constraint'::regclass, link.oid, 0) FROM link JOIN pg_class c ON c.oid = conrelid WHERE relkind = 'p'
        UNION SELECT format('its place under %s', inhparent::regclass) FROM pg_inherits WHERE inhrelid = @TABLE@
        UNION SELECT 'its place in a subscription' FROM pg_subscription_rel JOIN moved ON oid = srrelid
        ORDER BY 1))
