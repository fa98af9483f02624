-- The functions that a text may call, those of the triggers on some tables, and all that they name in turn.
WITH RECURSIVE code (text, has_path, is_given) AS (
    SELECT $1 ->> 'text' COLLATE "C", false, true
    UNION SELECT concat(prosrc, pg_get_function_sqlbody(p.oid)) COLLATE "C", concat(proconfig) LIKE '%search_path=%', false
    FROM code, LATERAL (SELECT regexp_split_to_array(text || ' ' || lower(text), '\W+')::name[]) split (words), LATERAL (
        SELECT f.oid FROM pg_proc f JOIN pg_namespace n ON n.oid = pronamespace
        WHERE proname = ANY (words) AND f.oid >= 16384 AND ($1 -> 'path' ? nspname OR nspname = ANY (words))
        UNION SELECT tgfoid FROM pg_trigger
        WHERE is_given AND NOT tgisinternal AND tgrelid IN (SELECT jsonb_array_elements_text($1 -> 'tables')::oid)
        UNION SELECT evtfoid FROM pg_event_trigger WHERE is_given AND $1 -> 'tables' <> '[]') called
    JOIN pg_proc p USING (oid)
    WHERE $1 -> 'tables' <> '[]' OR NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (p.tableoid, p.oid) AND deptype = 'e'))
SELECT jsonb_build_object('text', text, 'has_path', has_path) FROM code WHERE NOT is_given
