-- What a partitioned table would accept, and then treat otherwise than this table does.
WITH given AS (
    SELECT c.oid, c.relname, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ($1 ->> 'table')::oid
), obstacle (object, cause, remedy) AS (
    SELECT format('publication %I', pubname), 'would send the rows under the names of the partitions',
           'Set its publish_via_partition_root.'
    FROM given JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, relname) JOIN pg_publication USING (pubname)
    WHERE NOT pubviaroot
    UNION ALL
    SELECT format('trigger %I', tgname), format('may set %I, and a new row cannot then go to another partition', $1 ->> 'column'),
           'Give the column a default instead.'
    FROM given g JOIN pg_trigger ON tgrelid = g.oid JOIN pg_proc p ON p.oid = tgfoid
    -- For each row, before an INSERT.
    WHERE tgtype & 7 = 7 AND tgenabled <> 'D'
      AND p.prosrc ~* format('new\s*\.\s*"?%s"?\s*:?=', regexp_replace($1 ->> 'column', '(\W)', '\\\1', 'g'))
)
SELECT to_jsonb(obstacle) FROM obstacle
