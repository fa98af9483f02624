-- Once a change is ending, the error that ended it is the one to keep.
WITH updated AS (
    UPDATE recast.registry
    SET failures = failures + $4::int, error = CASE WHEN ending IS NULL THEN $2 ELSE error END,
        ending = coalesce(ending, CASE WHEN $3 THEN 'failed' END)
    WHERE id = $1 AND finished_at IS NULL RETURNING id, table_name)
INSERT INTO recast.event_log (transform_id, table_name, event, detail)
SELECT id, table_name, 'error', $2 ->> 'message' FROM updated
