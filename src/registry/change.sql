-- Everything but the spec, which can be large and is read only when work starts.
SELECT to_jsonb(change) FROM (
    SELECT id, kind, state, table_name, statement, login, login = session_user AS ours, settings, tuning, format, step,
           horizon::text, hold, ending, failures, error, max_rate, max_active,
           date_part('epoch', max_lag) AS max_lag_seconds,
           @IN_WINDOW@ AS in_window, misfits
    FROM recast.registry
    WHERE id = $1
) change
