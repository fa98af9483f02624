-- What shares a colocation group with the tables whose distribution column changes its type, and would be left behind in it.
SELECT to_jsonb(obstacle) FROM (
    SELECT pg_describe_object('pg_class'::regclass, logicalrelid, 0), colocationid FROM pg_dist_partition
    WHERE NOT $1 @> to_jsonb(logicalrelid::oid::bigint) AND logicalrelid NOT IN (SELECT inhrelid FROM pg_inherits)
    UNION ALL
    SELECT pg_describe_object(classid, objid, objsubid), colocationid FROM pg_dist_object WHERE classid = 'pg_proc'::regclass
) member (label, colocation), LATERAL (
    SELECT label, 'is colocated with a table whose distribution column changes its type',
           'Change its distribution column in the same command, or take it out of the group first.'
) obstacle (object, cause, remedy)
WHERE colocation IN (SELECT colocationid FROM pg_dist_partition WHERE $1 @> to_jsonb(logicalrelid::oid::bigint))
ORDER BY label
