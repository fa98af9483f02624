-- The bytes that the change `r` has added: all that is in its working schemas, and the growth of a table that it changes in place.
recast.size_of(ARRAY(
    SELECT c.oid FROM pg_namespace n
    JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid
    JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
    WHERE starts_with(n.nspname, 'recast_' || right(r.id::text, 12)) AND c.relkind IN ('r', 'm')))
+ CASE WHEN r.kind IN ('recipe', 'batch')
       THEN greatest(0, recast.size_of(ARRAY(SELECT relation FROM recast.claims c WHERE c.id = r.id)) - r.disk_at_start)
       ELSE 0 END
