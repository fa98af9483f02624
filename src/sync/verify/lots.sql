-- The blocks of each copy, or 0 if it must be read in one scan. That is so if its rows lie in no order of their key and
-- outgrow the cache, since reading them by key would then take a read from the disk for each.
SELECT to_jsonb(CASE WHEN bytes <= pg_size_bytes(current_setting('effective_cache_size')) OR correlation >= 0.9
                     THEN bytes / current_setting('block_size')::bigint ELSE 0 END)
FROM ROWS FROM (jsonb_to_recordset($1) AS (source text, copy text, key name)) WITH ORDINALITY link,
     LATERAL (SELECT coalesce(sum(pg_relation_size(relid)), pg_relation_size(copy::regclass))
              FROM pg_partition_tree(copy::regclass)) size (bytes),
     LATERAL (SELECT min(abs(s.correlation))
              FROM unnest(ARRAY[source, copy]) name, parse_ident(name) parts, pg_stats s
              WHERE (s.schemaname, s.tablename, s.attname) = (parts[1]::name, parts[2]::name, key)) statistics (correlation)
ORDER BY ordinality
