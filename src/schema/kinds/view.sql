-- Views and materialized views. CREATE OR REPLACE erases the options that it does not restate.
SELECT part.catalog, part.oid, r.oid AS host, NOT r.remade AS in_place,
       CASE WHEN r.remade THEN 'derived' ELSE 'swap' END AS stage,
       CASE WHEN part.is_view THEN concat(
           CASE r.relkind WHEN 'm' THEN 'CREATE MATERIALIZED VIEW ' ELSE 'CREATE OR REPLACE VIEW ' END, r.name,
           (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = r.relam),
           (SELECT ' WITH (' || string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') || ')'
            FROM (VALUES ('', r.reloptions), ('toast.', (SELECT reloptions FROM pg_class WHERE oid = r.reltoastrelid)))
                 levels (prefix, options), pg_options_to_table(options)),
           (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = r.reltablespace),
           ' AS', rtrim(pg_get_viewdef(r.oid), ';'),
           CASE r.relkind WHEN 'm' THEN ' WITH NO DATA' END,
           CASE WHEN r.remade THEN format('; ALTER TABLE %s OWNER TO %s', r.name, r.relowner::regrole) END) END AS create,
       CASE WHEN part.is_view THEN
           format('DROP %sVIEW IF EXISTS %s', CASE r.relkind WHEN 'm' THEN 'MATERIALIZED ' END, r.name) END AS drop,
       CASE WHEN part.is_view THEN jsonb_build_object('view', jsonb_build_object(
           'owner', pg_get_userbyid(r.relowner), 'materialized', r.relkind = 'm', 'populated', r.relispopulated)) END AS detail
FROM relation r
JOIN pg_rewrite w ON w.ev_class = r.oid AND w.rulename = '_RETURN'
CROSS JOIN LATERAL (VALUES ('pg_class', r.oid, true), ('pg_rewrite', w.oid, false)) part (catalog, oid, is_view)
WHERE r.oid NOT IN (SELECT oid FROM given WHERE part = 'tables')
