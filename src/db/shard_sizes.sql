-- One question to each node that has shards of the tables. Citus's own size functions refuse to run
-- after any DDL in the transaction, as in a rehearsal.
WITH question AS (
    SELECT nodename, nodeport, format(
        'SELECT jsonb_build_array(coalesce(sum(pg_table_size(shard)), 0), coalesce(sum(pg_total_relation_size(shard)), 0))
         FROM unnest(%L::text[]) name, to_regclass(name) shard',
        array_agg(format('%s.%I', relnamespace::regnamespace, parts[cardinality(parts)]))) AS query
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid)
    JOIN pg_class c ON c.oid = logicalrelid, parse_ident(shard_name(logicalrelid, shardid)) parts
    WHERE $1 @> to_jsonb(c.oid::bigint) AND noderole = 'primary' AND isactive
    GROUP BY nodename, nodeport
), asked AS (
    SELECT array_agg(nodename) AS names, array_agg(nodeport) AS ports, array_agg(query) AS queries FROM question
)
SELECT jsonb_build_array(node_name || ':' || node_port, success, result)
FROM asked, master_run_on_worker(names, ports, queries, true)
