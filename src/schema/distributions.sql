-- How Citus has spread those of the tables that are in its charge.
SELECT jsonb_build_array(c.oid::bigint, jsonb_build_object(
    'spread', CASE
        WHEN partmethod = 'h' THEN jsonb_build_object('hash', (
            SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attname = column_to_column_name(logicalrelid, partkey)))
        WHEN partmethod = 'n' AND repmodel = 't' THEN '"reference"'
        WHEN partmethod = 'n' AND colocationid <> 0 THEN '"single_shard"'
        ELSE '"other"' END,
    'colocation', colocationid,
    'shards', (SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = c.oid),
    'placements', (@PLACEMENTS@)))
FROM pg_dist_partition JOIN pg_class c ON c.oid = logicalrelid
WHERE $1 @> to_jsonb(c.oid::bigint)
