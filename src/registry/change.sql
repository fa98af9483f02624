-- Everything but the spec, which can be large and is read only when work starts.
SELECT to_jsonb(change) FROM (
    SELECT id, kind, state, table_name, statement, login, login = session_user AS ours, settings, tuning, format, step,
           horizon::text, hold, ending, failures, error, max_rate, max_active,
           date_part('epoch', max_lag) AS max_lag_seconds,
           coalesce(CASE WHEN window_opens < window_closes THEN clock >= window_opens AND clock < window_closes
                         ELSE clock >= window_opens OR clock < window_closes END, true) AS in_window
    FROM recast.registry, LATERAL (SELECT (now() AT TIME ZONE window_zone)::time) local (clock)
    WHERE id = $1
) change
