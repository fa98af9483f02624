-- What is too narrow among all that is reached. The first key's own table comes first.
@REACHED@, narrow (relation, columns, is_capped, obstacle) AS (
    SELECT attrelid, array_agg(attname ORDER BY attnum), false, NULL FROM attribute
    WHERE atttypid IN (SELECT oid FROM narrow_type) AND attinhcount = 0 GROUP BY attrelid
    UNION
    -- An identity's sequence is widened with its column. Some tools spell out a narrow type's limit on a wide sequence.
    SELECT seqrelid, NULL, is_capped, NULL FROM feeder,
        LATERAL (SELECT NOT seqcycle AND seqincrement > 0
                        AND seqmax IN (SELECT largest FROM narrow_type WHERE oid <> seqtypid)) facts (is_capped)
    WHERE is_capped OR (seqtypid IN (SELECT oid FROM narrow_type) AND NOT is_identity)
    UNION
    SELECT attrelid, ARRAY[attname], false, format('is of the domain %s', atttypid::regtype)
    FROM attribute JOIN pg_type t ON t.oid = atttypid
    WHERE t.typtype = 'd' AND t.typoutput IN (SELECT typoutput FROM narrow_type) AND attinhcount = 0
    UNION
    SELECT attrelid, ARRAY[attname], false, format('has a default that casts to %s', t.oid::regtype)
    FROM feeder JOIN narrow_type t ON expression ~ format('\)::%s\M', t.oid::regtype)
)
SELECT jsonb_build_object('relation', jsonb_build_object('schema', n.nspname, 'name', c.relname),
                          'columns', columns, 'is_capped', is_capped, 'obstacle', obstacle)
FROM narrow JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY columns IS NULL, c.oid <> ($1 #>> '{keys,0,table}')::oid, n.nspname, c.relname
