-- What this session has set, less the settings that every pgrecast session chooses for itself,
-- and those that sqlx sends unasked for a caller's pool.
SELECT lower(name), current_setting(name)
FROM pg_settings
WHERE source IN ('session', 'client') AND context IN ('user', 'superuser') AND name NOT LIKE '%\_timeout'
  AND NOT (source = 'client' AND (name IN ('TimeZone', 'DateStyle') OR (name, setting) = ('extra_float_digits', '2')))
  AND name NOT LIKE '%transaction\_%' AND name NOT LIKE 'tcp\_keepalives\_%'
  AND name NOT IN ('application_name', 'client_encoding', 'client_connection_check_interval', 'jit',
                   'standard_conforming_strings')
UNION ALL
SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
UNION ALL
SELECT 'session_authorization', session_user::text
FROM pg_stat_get_activity(pg_backend_pid()) WHERE pg_get_userbyid(usesysid) <> session_user
UNION ALL
SELECT name, current_setting(name, true) FROM unnest($1::text[]) name WHERE current_setting(name, true) IS NOT NULL
