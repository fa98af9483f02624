-- Indexes, with the constraints that they back. Of a neighbour, only those that a foreign key can use.
SELECT part.catalog, part.oid, r.oid AS host, -r.depth AS rank, r.stub AS in_place,
       CASE WHEN r.oid IN (SELECT oid FROM given WHERE part = 'remade_views') THEN 'derived' ELSE 'index' END AS stage,
       CASE WHEN NOT part.is_index THEN NULL
            WHEN is_built_apart THEN concat_ws('; ', build, adopt, attach, targets)
            ELSE concat_ws('; ', add_whole, attach, targets) END AS create,
       CASE WHEN NOT part.is_index OR x.relispartition THEN NULL
            WHEN c.oid IS NULL THEN format('DROP INDEX %s', x.oid::regclass)
            ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', r.name, c.conname) END AS drop,
       CASE WHEN part.is_index THEN jsonb_build_object('index', jsonb_build_object(
           'build', CASE WHEN is_built_apart THEN build END,
           'finish', concat_ws('; ', adopt, attach, targets), 'partitioned', r.relkind = 'p',
           'unique', i.indisunique, 'primary', i.indisprimary, 'body', substr(build, length(head) + 1),
           'constraint', CASE WHEN build IS NOT NULL THEN kind END, 'deferral', deferral)) END AS detail
FROM relation r
JOIN pg_index i ON i.indrelid = r.oid
JOIN pg_class x ON x.oid = i.indexrelid AND x.relname !~ '^recast_[0-9a-f]{12}_lookup_'
LEFT JOIN pg_constraint c ON c.conrelid = r.oid AND c.conindid = x.oid AND c.contype IN ('p', 'u', 'x')
CROSS JOIN LATERAL (SELECT
    pg_get_indexdef(x.oid) AS definition,
    format('CREATE %sINDEX %I ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname) AS head,
    concat(' WHERE ' || pg_get_expr(i.indpred, r.oid)) AS predicate,
    CASE c.contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' END AS kind,
    concat(CASE WHEN c.condeferrable THEN ' DEFERRABLE' END, CASE WHEN c.condeferred THEN ' INITIALLY DEFERRED' END) AS deferral,
    (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = x.reltablespace) AS tablespace,
    -- These constraints cannot take over an index that already exists.
    c.oid IS NOT NULL AND (i.indisexclusion OR r.relkind = 'p') AS whole,
    -- From PostgreSQL 18 on, a primary key that does so makes an inherited NOT NULL local.
    c.contype = 'p' AND EXISTS (SELECT FROM pg_constraint n WHERE n.conrelid = r.oid AND n.contype = 'n'
                                   AND NOT n.conislocal AND n.conkey <@ c.conkey) AS would_localize
    OFFSET 0) facts
CROSS JOIN LATERAL (SELECT
    CASE WHEN NOT whole THEN
        concat(left(definition, length(definition) - length(predicate)), ' TABLESPACE ' || tablespace, predicate) END AS build,
    NOT whole AND would_localize IS NOT TRUE AS is_built_apart,
    CASE WHEN c.oid IS NOT NULL THEN concat(
            format('ALTER TABLE ONLY %s ADD CONSTRAINT %I ', r.name, c.conname),
            regexp_replace(pg_get_constraintdef(c.oid), '( DEFERRABLE)?( INITIALLY DEFERRED)?$', ''),
            CASE WHEN c.contype <> 'x' THEN concat(
                (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
                 FROM pg_options_to_table(x.reloptions))) END,
            CASE WHEN predicate = '' THEN ' USING INDEX TABLESPACE ' || tablespace END, deferral,
            CASE WHEN predicate <> '' THEN format('; ALTER INDEX %s SET TABLESPACE ', x.oid::regclass) || tablespace END)
        END AS add_whole,
    CASE WHEN c.oid IS NOT NULL AND NOT whole THEN
            format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I%s', r.name, c.conname, kind, x.relname, deferral) END AS adopt,
    (SELECT string_agg(statement, '; ' ORDER BY statement COLLATE "C") FROM (
        SELECT format('ALTER INDEX %s ATTACH PARTITION %s', x.oid::regclass, inhrelid::regclass)
        FROM pg_inherits WHERE inhparent = x.oid) children (statement)) AS attach,
    (SELECT string_agg(format('ALTER INDEX %s ALTER %s SET STATISTICS %s', x.oid::regclass, attnum, attstattarget), '; ' ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = x.oid AND attstattarget >= 0) AS targets
    OFFSET 0) statements
CROSS JOIN LATERAL (VALUES ('pg_class', x.oid, true), ('pg_constraint', c.oid, false)) part (catalog, oid, is_index)
WHERE part.oid IS NOT NULL AND (r.remade OR (i.indisunique AND i.indexprs IS NULL AND i.indpred IS NULL))
