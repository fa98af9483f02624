-- What the steps of a recipe rely on: the tables that it claims or locks, their columns, indexes and
-- constraints that the steps name, and the other end of each such foreign key.
WITH RECURSIVE word AS (SELECT jsonb_array_elements_text($1 -> 'words')::name AS name),
family (oid) AS (
    SELECT jsonb_array_elements_text($1 -> 'tables')::oid
    UNION SELECT c.oid FROM jsonb_to_recordset($1 -> 'locked') locked (schema name, name name)
    JOIN pg_namespace n ON nspname = locked.schema JOIN pg_class c ON (relname, relnamespace) = (locked.name, n.oid)
    UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid),
awaited AS (
    SELECT oid, confrelid FROM pg_constraint WHERE conrelid IN (TABLE family) AND conname IN (TABLE word)
    UNION SELECT part.oid, part.confrelid FROM awaited JOIN pg_constraint part ON part.conparentid = awaited.oid)
SELECT jsonb_build_object(
    'relations', ARRAY(
        SELECT oid::bigint FROM family
        UNION SELECT confrelid::bigint FROM awaited WHERE confrelid <> 0
        UNION SELECT oid::bigint FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid IN (TABLE family) AND relname IN (TABLE word)),
    'columns', ARRAY(SELECT jsonb_build_array(attrelid::bigint, attnum) FROM pg_attribute
                     WHERE attrelid IN (TABLE family) AND attnum > 0 AND attname IN (TABLE word)),
    'constraints', ARRAY(SELECT oid::bigint FROM awaited))
