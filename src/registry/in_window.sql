(SELECT coalesce(CASE WHEN window_opens < window_closes THEN clock >= window_opens AND clock < window_closes
                      ELSE clock >= window_opens OR clock < window_closes END, true)
 FROM (SELECT (clock_timestamp() AT TIME ZONE window_zone)::time) local (clock))
