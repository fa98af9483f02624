-- Statements that leave no table with a tie to a sequence of these schemas, other than an identity's.
SELECT undo FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
    SELECT format('ALTER SEQUENCE %s OWNED BY NONE', c.oid::regclass) FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_class'::regclass AND deptype = 'a'
    UNION ALL
    SELECT format('ALTER TABLE ONLY %s ALTER %I DROP DEFAULT', adrelid::regclass, attname)
    FROM pg_depend JOIN pg_attrdef d ON d.oid = objid JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid) tie (undo)
WHERE nspname IN (@SCHEMAS@)
