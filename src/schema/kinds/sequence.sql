-- Identity sequences, and sequences that a column owns.
SELECT 'pg_class' AS catalog, s.oid, s.oid AS host, 'table' AS stage,
       CASE WHEN s.identity IS NULL
           THEN format('CREATE SEQUENCE %1$s AS %2$s %3$s; ALTER SEQUENCE %1$s OWNED BY %4$s.%5$I',
                       s.name, q.seqtypid::regtype, options, s.relation, s.attname)
           ELSE format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', s.relation, s.attname,
                       CASE s.identity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.name, options)
       END || CASE WHEN current_setting('server_version_num')::int < 150000 THEN ''
                   ELSE format('; ALTER SEQUENCE %s SET %s', s.name,
                               CASE s.relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END) END AS create,
       jsonb_build_object('sequence', jsonb_build_object(
           'table', (SELECT jsonb_build_object('schema', n.nspname, 'name', t.relname)
                     FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace WHERE t.oid = s.attrelid),
           'column', s.attname, 'identity', s.identity IS NOT NULL, 'type', q.seqtypid::regtype,
           'owner', pg_get_userbyid(s.relowner), 'unlogged', s.relpersistence = 'u')) AS detail
FROM sequence s
JOIN pg_sequence q ON q.seqrelid = s.oid
CROSS JOIN format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', q.seqincrement, q.seqmin, q.seqmax,
                  q.seqstart, q.seqcache, CASE WHEN q.seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END) options
