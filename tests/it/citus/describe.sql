-- All of one node that a dump leaves out: distribution, colocation, the shards' definitions, the sequences and the rows.
SET citus.override_table_visibility = off;
SELECT logicalrelid::text, partmethod, repmodel, column_to_column_name(logicalrelid, partkey),
       (SELECT string_agg(o.logicalrelid::text, ' ' ORDER BY o.logicalrelid::text) FROM pg_dist_partition o
        WHERE o.colocationid = p.colocationid),
       (SELECT string_agg(concat(shardminvalue, '@', groupid), ' ' ORDER BY shardid, groupid)
        FROM pg_dist_shard s JOIN pg_dist_placement USING (shardid) WHERE s.logicalrelid = p.logicalrelid)
FROM pg_dist_partition p ORDER BY 1;

SELECT regexp_replace(line, '_[0-9]{6}', '_shard', 'g') FROM pg_class c, LATERAL (
    SELECT concat_ws(' ', c.relname, relpersistence, reloptions, relowner::regrole, relacl, relrowsecurity, relreplident)
    UNION ALL SELECT concat_ws(' ', c.relname, attname, format_type(atttypid, atttypmod), attnotnull, attstattarget)
              FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    -- A plain rewrite gives the indexes of a partition's shards names that Citus does not expect.
    UNION ALL SELECT concat(regexp_replace(pg_get_indexdef(indexrelid), CASE WHEN c.relispartition THEN 'INDEX \S+' ELSE '$' END, ''),
                            indisvalid)
              FROM pg_index WHERE indrelid = c.oid
    -- A check has its shard's number only if it was added after the table was distributed.
    UNION ALL SELECT concat_ws(' ', c.relname, regexp_replace(conname, CASE contype WHEN 'c' THEN '_[0-9]{6}$' ELSE '$' END, ''),
                               pg_get_constraintdef(oid))
              FROM pg_constraint WHERE conrelid = c.oid
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
    UNION ALL SELECT concat(c.relname, polname) FROM pg_policy WHERE polrelid = c.oid) part (line)
WHERE relnamespace::regnamespace::text = 'app' AND relkind IN ('r', 'p') ORDER BY 1;

SELECT sequencename, data_type, min_value, max_value, last_value FROM pg_sequences WHERE schemaname = 'app' ORDER BY 1;

SELECT format('SELECT count(*), sum(hashtext(t::text)) FROM %s t', logicalrelid) FROM pg_dist_partition ORDER BY 1 \gexec
