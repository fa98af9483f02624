-- What this session has set, less the settings that every pgrecast session chooses for itself,
-- and those that sqlx sends unasked for a caller's pool.
SELECT jsonb_build_array(lower(name), current_setting(name))
FROM pg_settings
WHERE source IN ('session', 'client') AND context IN ('user', 'superuser') AND name NOT LIKE '%\_timeout'
  AND NOT (source = 'client' AND (name IN ('TimeZone', 'DateStyle') OR (name, setting) = ('extra_float_digits', '2')))
  AND name NOT LIKE '%transaction\_%' AND name NOT LIKE 'tcp\_keepalives\_%'
  AND name NOT IN ('application_name', 'client_encoding', 'client_connection_check_interval', 'jit',
                   'standard_conforming_strings', 'search_path', 'citus.propagate_set_commands')
UNION ALL
SELECT jsonb_build_array('search_path', current_setting('recast.search_path'))
UNION ALL
SELECT jsonb_build_array('role', current_setting('role')) WHERE current_setting('role') <> 'none'
UNION ALL
SELECT jsonb_build_array('session_authorization', session_user)
FROM pg_stat_get_activity(pg_backend_pid()) WHERE pg_get_userbyid(usesysid) <> session_user
UNION ALL
SELECT jsonb_build_array(name, current_setting(name, true))
FROM jsonb_array_elements_text($1) name WHERE name <> 'search_path' AND current_setting(name, true) IS NOT NULL
