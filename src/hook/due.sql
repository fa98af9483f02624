-- What a person would want to hear of this login's changes, and has not been told by hook $1.
-- $2 limits it to some changes, and $3 is the wait that counts as stuck. A key tells an event from its recurrences.
SELECT jsonb_build_object('id', t.id, 'table_name', t.table_name, 'event', e.event, 'detail', e.detail,
                          'at', e.at, 'database', current_database()), e.key
FROM recast.transforms t, LATERAL (
    SELECT 'ready', format('ready %s', restarts), clock_timestamp(),
           CASE WHEN held THEN format('It waits for `pgrecast cutover %s`.', id) ELSE 'It waits for its cutover window.' END
    WHERE kind = 'transform' AND state = 'ready' AND ending IS NULL
      AND (held OR EXISTS (SELECT FROM recast.registry r WHERE r.id = t.id AND NOT (@IN_WINDOW@)))
    UNION ALL
    SELECT state, state, finished_at, coalesce(error, statement)
    WHERE finished_at IS NOT NULL AND NOT (kind = 'revert' AND held AND state = 'cancelled')
      AND ($2::uuid[] IS NOT NULL OR finished_at >= (
          SELECT min(at) FROM recast.event_log WHERE transform_id = '00000000-0000-0000-0000-000000000000' AND detail = $1))
    UNION ALL
    SELECT 'stuck', format('stuck %s', date_part('epoch', waiting_since)::bigint), waiting_since, format('It waits for %s.', waiting_for)
    WHERE waiting_since < clock_timestamp() - make_interval(secs => $3) AND state <> 'paused'
      AND NOT (state = 'ready' AND (held OR EXISTS (SELECT FROM recast.registry r WHERE r.id = t.id AND NOT (@IN_WINDOW@))))
    UNION ALL
    SELECT 'expiring', 'expiring', clock_timestamp(), format('The old tables are dropped at %s.', date_trunc('second', kept_until))
    WHERE held AND finished_at IS NULL AND ending IS NULL
      AND kept_until - clock_timestamp() < least('1 hour', (kept_until - created_at) / 4)
    UNION ALL
    SELECT 'frozen', 'frozen', clock_timestamp(), error
    WHERE kind = 'revert' AND finished_at IS NULL AND ending IS NULL AND error IS NOT NULL
      AND EXISTS (SELECT FROM recast.registry r WHERE r.id = t.id AND r.spec #>> '{reversal,frozen_because}' IS NOT NULL)
) e (event, key, at, detail)
WHERE login = session_user AND ($2 IS NULL OR t.id = ANY ($2))
  AND NOT EXISTS (SELECT FROM recast.event_log l WHERE transform_id = t.id AND l.event = 'told' AND l.detail = concat_ws(' ', e.key, $1))
ORDER BY e.at
