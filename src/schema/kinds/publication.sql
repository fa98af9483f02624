-- Column lists and row filters came with PostgreSQL 15, and exceptions with 19. Before, their names fall through to `absent`.
SELECT 'pg_publication_rel' AS catalog, m.oid, r.oid AS host, 'swap' AS stage,
       concat(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', p.pubname, r.name),
              (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
               FROM pg_attribute WHERE attrelid = r.oid AND attnum = ANY (m.columns)),
              ' WHERE (' || pg_get_expr(m.filter, r.oid) || ')') AS create,
       format('ALTER PUBLICATION %I DROP TABLE ONLY %s', p.pubname, r.name) AS drop
FROM relation r
CROSS JOIN (SELECT NULL::int2vector AS prattrs, NULL::pg_node_tree AS prqual, false AS prexcept) absent
CROSS JOIN LATERAL (SELECT oid, prpubid, prattrs AS columns, prqual AS filter FROM pg_publication_rel
                    WHERE prrelid = r.oid AND NOT prexcept) m
JOIN pg_publication p ON p.oid = m.prpubid
WHERE r.remade
