SELECT to_jsonb(format('ALTER DEFAULT PRIVILEGES IN SCHEMA %I GRANT %s ON %s TO %s%s',
    pair ->> 1, e.privilege_type, kind.name, CASE e.grantee WHEN 0 THEN 'PUBLIC' ELSE e.grantee::regrole::text END,
    CASE WHEN e.is_grantable THEN ' WITH GRANT OPTION' END))
FROM jsonb_array_elements($1) pair
JOIN pg_namespace n ON n.nspname = pair ->> 0
JOIN pg_default_acl d ON d.defaclnamespace = n.oid
JOIN (VALUES ('S', 'SEQUENCES'), ('r', 'TABLES'), ('f', 'FUNCTIONS'), ('T', 'TYPES')) kind (letter, name)
  ON kind.letter = d.defaclobjtype::text
CROSS JOIN aclexplode(d.defaclacl) e
WHERE pg_get_userbyid(d.defaclrole) = current_user
