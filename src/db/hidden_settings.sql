-- Each hidden setting, if the client, the role or the database gives it, and whether the server's
-- own configuration can be read.
SELECT jsonb_build_array(
    name,
    coalesce(
        $1 -> 'environment' ->> name,
        replace(substring($1 ->> 'options' FROM '(?i)(?:-c\s*|--)' || name || '=((?:\\.|[^\s\\])+)'), '\', ''),
        (SELECT o.option_value
         FROM pg_db_role_setting s, pg_options_to_table(s.setconfig) o
         WHERE lower(o.option_name) = name
           AND s.setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
           AND s.setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
         ORDER BY s.setrole <> 0 DESC, s.setdatabase <> 0 DESC LIMIT 1)),
    has_function_privilege('pg_show_all_file_settings()', 'EXECUTE')
        AND has_function_privilege('pg_read_file(text)', 'EXECUTE'))
FROM unnest(ARRAY['timezone', 'datestyle']) name
