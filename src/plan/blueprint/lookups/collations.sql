-- The collations that a query can bring in, and those of its tables' columns. A collation comes from a clause, from a
-- domain, or from an SQL function that the planner takes in. A name counts wherever its letters occur, and 0 stands
-- for a collation that is not known.
WITH RECURSIVE code (text, is_function) AS (
    SELECT $1 ->> 'query', false
    UNION
    SELECT pg_get_functiondef(p.oid), true FROM code JOIN pg_proc p ON strpos(lower(text), lower(proname)) > 0
    WHERE p.oid >= 16384 AND prokind = 'f' AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql')
), named (oid) AS (
    SELECT coalesce(to_regcollation(name)::oid, 0) FROM jsonb_array_elements_text($1 -> 'named') name
    UNION
    SELECT 0 FROM code WHERE is_function AND text ~* '\mcollate\M'
    UNION
    SELECT typcollation FROM code JOIN pg_type t ON strpos(lower(text), lower(typname)) > 0
    WHERE t.oid >= 16384 AND typcollation NOT IN (0, 100)
)
SELECT jsonb_build_object(
    'named', ARRAY(SELECT oid::bigint FROM named),
    'are_deterministic', NOT EXISTS (SELECT FROM named JOIN pg_collation c ON named.oid IN (c.oid, 0) WHERE NOT collisdeterministic),
    'of_columns', ARRAY(SELECT jsonb_build_array(attname, attcollation::bigint)
                        FROM jsonb_array_elements_text($1 -> 'tables') name JOIN pg_attribute ON attrelid = to_regclass(name)
                        WHERE attcollation <> 0))
