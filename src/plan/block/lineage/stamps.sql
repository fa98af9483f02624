-- The BEFORE UPDATE row triggers that an UPDATE of some columns fires alike on every one of its tables.
SELECT jsonb_build_object(
    'name', tgname, 'definition', min(pg_get_triggerdef(t.oid)), 'function', proname, 'source', prosrc, 'digest', md5(prosrc),
    'has_own_context', prosecdef OR proconfig IS NOT NULL,
    'oid', CASE WHEN pronamespace::regnamespace::text !~ '^@REHEARSAL@' THEN p.oid::bigint END,
    'stamped', CASE WHEN probin = '$libdir/moddatetime' THEN convert_from(btrim(tgargs, '\x00'), getdatabaseencoding()) END)
FROM jsonb_array_elements_text($1 -> 'leaves') leaf
JOIN pg_trigger t ON tgrelid = leaf::oid
JOIN pg_proc p ON p.oid = tgfoid
JOIN pg_language l ON l.oid = prolang
WHERE tgtype & 19 = 19 AND (lanname = 'plpgsql' OR probin = '$libdir/moddatetime')
  AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE NOT setting ^@ 'search_path=')
  AND tgenabled::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
  AND (tgattr = '' OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = tgrelid AND attnum = ANY (tgattr) AND $1 -> 'columns' ? attname))
GROUP BY tgname, p.oid, tgargs, substring(pg_get_triggerdef(t.oid) FROM ' FOR EACH ROW .*')
HAVING count(*) = jsonb_array_length($1 -> 'leaves')
ORDER BY tgname COLLATE "C"
