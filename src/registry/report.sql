-- A report is skipped while the swap holds the row. Copying more rows forgives earlier failures.
-- Each batch writes its own count, which a late report must not set back.
UPDATE recast.registry
SET progress = coalesce($3, progress), rows_per_second = $5,
    rows_copied = CASE kind WHEN 'batch' THEN rows_copied ELSE coalesce($4, rows_copied) END,
    time_left = $6 * interval '1 s', waiting_for = $7, failures = CASE WHEN $4 > rows_copied THEN 0 ELSE failures END,
    blocker_pid = $8,
    waiting_since = CASE WHEN $7::text IS NOT NULL AND (waiting_for IS NULL OR waiting_since IS NULL) THEN clock_timestamp() ELSE waiting_since END
WHERE id = (SELECT id FROM recast.registry WHERE id = $1 AND finished_at IS NULL FOR NO KEY UPDATE SKIP LOCKED)
  AND EXISTS (SELECT FROM recast.locks WHERE kind = 'work' AND key = $1::text AND holder = $2)
