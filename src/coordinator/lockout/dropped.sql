-- What a dropped table needs in order to come back: the names of its own relations and of the other ends of its keys,
-- all its own columns, and those of the keys.
WITH given AS (
    SELECT c.oid, item -> 1 AS columns FROM jsonb_array_elements($1) item
    JOIN pg_namespace n ON nspname = item #>> '{0,schema}' JOIN pg_class c ON relnamespace = n.oid AND relname = item #>> '{0,name}'
)
SELECT jsonb_build_object(
    'relations', ARRAY(SELECT oid::bigint FROM given),
    'columns', ARRAY(SELECT jsonb_build_array(attrelid::bigint, attnum) FROM given JOIN pg_attribute ON attrelid = given.oid
                     WHERE attnum > 0 AND NOT attisdropped AND (columns = 'null' OR columns ? attname)))
