-- Privileges, granted in their old order by their old grantors. Whatever default privileges gave
-- the new object is revoked first.
SELECT s.catalog, s.oid, s.host, s.attnum AS rank,
       -- Replay needs the rights of an owner who has given some up.
       CASE WHEN s.kind = 'TABLE' AND NOT s.acl @> acldefault('r', s.owner) AND s.attnum = 0 THEN 'swap'
            WHEN s.attnum > 0 AND NOT (SELECT coalesce(relacl @> acldefault('r', relowner), true) FROM pg_class WHERE oid = s.oid)
            THEN 'swap' ELSE 'dress' END AS stage,
       concat_ws('; ',
           CASE WHEN s.attnum = 0 THEN
               format('REVOKE ALL ON %s %s FROM PUBLIC, %s', s.kind, s.name, concat_ws(', ', s.owner::regrole, defaults.grantees)) END,
           (SELECT string_agg(CASE WHEN grantor = s.owner THEN statement
                                   ELSE format('SET LOCAL ROLE %s; %s; SET LOCAL ROLE %I', grantor::regrole, statement, current_user) END,
                              '; ' ORDER BY position, statement COLLATE "C")
            FROM (SELECT item.position, e.grantor,
                         format('GRANT %s ON %s %s TO %s%s', string_agg(concat(e.privilege_type, s.columns), ', '), s.kind, s.name,
                                CASE e.grantee WHEN 0 THEN 'PUBLIC' ELSE e.grantee::regrole::text END,
                                CASE WHEN e.is_grantable THEN ' WITH GRANT OPTION' END) AS statement
                  FROM unnest(s.acl) WITH ORDINALITY item (acl, position), aclexplode(ARRAY[item.acl]) e
                  GROUP BY item.position, e.grantor, e.grantee, e.is_grantable) grants)) AS create
FROM (
    SELECT 'pg_class', oid, oid, 0, 'TABLE', name::text, NULL, relowner, coalesce(relacl, acldefault('r', relowner)), 'r'::"char"
    FROM relation WHERE remade
    UNION ALL
    SELECT 'pg_class', oid, oid, 0, 'SEQUENCE', name::text, NULL, relowner, coalesce(relacl, acldefault('s', relowner)), 's'
    FROM sequence
    UNION ALL
    SELECT 'pg_proc', p.oid, NULL, 0, 'ROUTINE', p.oid::regprocedure::text, NULL, proowner, coalesce(proacl, acldefault('f', proowner)), 'f'
    FROM given g JOIN pg_proc p ON p.oid = g.oid WHERE g.part = 'remade_functions'
    UNION ALL
    SELECT 'pg_class', attrelid, attrelid, attnum, 'TABLE', relation::text, format(' (%I)', attname),
           (SELECT relowner FROM pg_class WHERE oid = attrelid), attacl, 'c'
    FROM attribute WHERE remade AND attacl <> '{}'
) s (catalog, oid, host, attnum, kind, name, columns, owner, acl, class)
CROSS JOIN (
    SELECT count(*) > 0 AS exist, string_agg(DISTINCT nullif(e.grantee, 0)::regrole::text, ', ') AS grantees
    FROM pg_default_acl d LEFT JOIN aclexplode(d.defaclacl) e ON true
    WHERE pg_get_userbyid(d.defaclrole) = current_user) defaults
WHERE defaults.exist OR s.acl::text <> acldefault(s.class, s.owner)::text
