-- What a session has set, other than its limits, and the two settings that say how its text is read.
SELECT pg_catalog.jsonb_object_agg(pg_catalog.lower(name), pg_catalog.current_setting(name, true)) FROM (
    SELECT name FROM pg_catalog.pg_settings
    WHERE source IN ('session', 'client') AND context IN ('user', 'superuser')
      AND name !~ '_timeout$|transaction_|^tcp_keepalives_|^application_name$|^jit$'
    UNION
    SELECT pg_catalog.unnest(ARRAY['client_encoding', 'search_path', 'standard_conforming_strings'] || ARRAY[@CUSTOM@]::pg_catalog.text[])
    UNION
    SELECT 'role' WHERE pg_catalog.current_setting('role') <> 'none'
    UNION
    SELECT 'session_authorization' FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())
    WHERE pg_catalog.pg_get_userbyid(usesysid) <> session_user) own (name)
WHERE pg_catalog.current_setting(name, true) IS NOT NULL
