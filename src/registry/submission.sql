SELECT to_jsonb(submission) FROM (
    SELECT q.id, q.sql, q.settings, q.stopping, q.error, q.done, q.in_doubt, q.attempts,
           CASE WHEN q.change_id IS NOT NULL THEN jsonb_build_object('id', q.change_id, 'state', r.state, 'done', q.change_done) END AS change
    FROM recast.own_queue q LEFT JOIN recast.registry r ON r.id = q.change_id
    WHERE q.id = $1
) submission
