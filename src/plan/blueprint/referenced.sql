-- The rights that are lacking on the tables that foreign keys refer to. A key that the change
-- could break is checked before the swap, which reads its table and watches it with a trigger.
SELECT DISTINCT jsonb_build_object(
    'object', 'table ' || name::regclass,
    'cause', format(CASE privilege WHEN 'ownership' THEN 'does not belong to role %I' ELSE 'does not give role %I the %s privilege' END,
                    current_user, privilege),
    'remedy', CASE privilege WHEN 'ownership' THEN 'Run the change as a member of its owner' ELSE 'Grant it' END
              || ', or drop the foreign key and add it again afterwards.')
FROM jsonb_array_elements($1) key,
     LATERAL (SELECT key ->> 'table') referenced (name),
     jsonb_array_elements_text(key -> 'columns') attribute,
     LATERAL (VALUES
         ('REFERENCES', has_column_privilege(name, attribute, 'REFERENCES')),
         ('SELECT', has_column_privilege(name, attribute, 'SELECT') OR NOT (key -> 'watched')::bool),
         ('ownership', pg_has_role((SELECT relowner FROM pg_class WHERE oid = name::regclass), 'USAGE') OR NOT (key -> 'watched')::bool),
         ('BYPASSRLS', NOT row_security_active(name) OR NOT (key -> 'watched')::bool)) needed (privilege, held)
WHERE NOT held
