-- A text that changes when DDL takes away something that a change relies on. It takes no lock on a user's table.
WITH given AS (
    SELECT key AS part, item, CASE jsonb_typeof(item) WHEN 'array' THEN item ->> 0 ELSE item #>> '{}' END::oid AS oid
    FROM jsonb_each($1 - 'is_strict'), jsonb_array_elements(value) item
), rule AS (SELECT ($1 -> 'is_strict')::boolean AS is_strict)
SELECT to_jsonb(md5(concat(string_agg(fact, ',' ORDER BY fact COLLATE "C")))) FROM (
    SELECT concat_ws(' ', c.oid, relnamespace, relname, CASE WHEN is_strict THEN relfilenode END,
                     (SELECT xmin FROM pg_rewrite WHERE is_strict AND ev_class = c.oid AND rulename = '_RETURN'))
    FROM rule, given JOIN pg_class c USING (oid) WHERE part = 'relations'
    UNION ALL
    SELECT concat_ws(' ', attrelid, attnum, attname, CASE WHEN is_strict THEN ROW(atttypid, atttypmod, attcollation) END)
    FROM rule, given JOIN pg_attribute ON attrelid = given.oid AND attnum = (item ->> 1)::int WHERE part = 'columns'
    UNION ALL
    SELECT concat_ws(' ', p.oid, pronamespace, proname, CASE WHEN is_strict THEN md5(concat(prosrc, prosqlbody)) END)
    FROM rule, given JOIN pg_proc p USING (oid) WHERE part = 'functions'
    UNION ALL
    SELECT concat_ws(' ', t.oid, typnamespace, typname) FROM given JOIN pg_type t USING (oid) WHERE part = 'types'
    UNION ALL
    -- A change of a column's type makes its foreign keys anew.
    SELECT concat_ws(' ', k.oid, conname) FROM given JOIN pg_constraint k USING (oid) WHERE part = 'constraints'
    UNION ALL
    SELECT concat_ws(' ', t.oid, t.xmin) FROM given JOIN pg_trigger t USING (oid) WHERE part = 'triggers'
    UNION ALL
    SELECT concat_ws(' ', c.oid, (@SHAPE@)) FROM given JOIN pg_class c USING (oid) WHERE part = 'shapes'
) facts (fact)
