-- Prints every row, every sequence's position and every invalid index.
-- A column whose values depend on row order is left out, and then so are the positions.
SELECT format('SELECT %L', c.oid::regclass),
       CASE c.relkind
           WHEN 'S' THEN format('SELECT last_value, is_called FROM %s WHERE %L', c.oid::regclass, :'unordered' = '')
           ELSE format('SELECT ROW(%s)::text COLLATE "C" FROM ONLY %s ORDER BY 1', compared.columns, c.oid::regclass)
       END
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
      AND NOT ARRAY[c.relname || '.' || attname, '*.' || attname] && regexp_split_to_array(:'unordered', '[, ]+')
) compared (columns)
WHERE c.relkind IN ('r', 'm', 'S') AND c.relispopulated AND n.nspname !~ '^(pg_|information_schema$|recast$)'
ORDER BY n.nspname, c.relname \gexec
SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid ORDER BY 1;
