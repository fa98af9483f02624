-- A setting as the server's command line, its files or its built-in default give it.
SELECT to_jsonb(coalesce(
    substring(pg_read_file('postmaster.opts') FROM '(?i)"(?:-c|--)?' || wanted || '=([^"]+)"'),
    (SELECT setting FROM pg_show_all_file_settings() WHERE lower(name) = wanted ORDER BY seqno DESC LIMIT 1),
    (SELECT boot_val FROM pg_settings WHERE lower(name) = wanted)))
FROM (SELECT $1 #>> '{}') input (wanted)
