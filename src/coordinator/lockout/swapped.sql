-- What a change that has swapped relies on: the foreign keys that it has yet to validate, and if it keeps
-- its old tables, the columns of both sides and the triggers and functions that carry the writes across.
WITH claimed AS (SELECT jsonb_array_elements_text($1 -> 'tables')::oid AS oid),
own AS (SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace($1 ->> 'way_back')),
captures AS (SELECT oid, tgrelid FROM pg_trigger WHERE tgfoid IN (TABLE own)),
awaited AS (
    SELECT oid, conrelid, confrelid FROM pg_constraint
    WHERE ($1 -> 'validates')::boolean AND contype = 'f' AND NOT convalidated
      AND (conrelid IN (TABLE claimed) OR confrelid IN (TABLE claimed)))
SELECT jsonb_build_object(
    'relations', ARRAY(SELECT tgrelid::bigint FROM captures UNION SELECT unnest(ARRAY[conrelid, confrelid])::bigint FROM awaited),
    'constraints', ARRAY(SELECT oid::bigint FROM awaited),
    'triggers', ARRAY(SELECT oid::bigint FROM captures),
    'functions', ARRAY(SELECT oid::bigint FROM own),
    'shapes', ARRAY(SELECT tgrelid::bigint FROM captures UNION SELECT jsonb_array_elements_text($1 -> 'old_tables')::bigint))
