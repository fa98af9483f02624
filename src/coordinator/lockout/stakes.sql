-- The relations, columns and types that some words may name. A schema counts if it is among the words.
WITH RECURSIVE word AS (SELECT jsonb_array_elements_text($1 -> 'words')::name AS name),
namespace AS (SELECT oid FROM pg_namespace WHERE nspname IN (TABLE word) AND nspname <> 'pg_catalog'),
named AS (
    SELECT oid FROM pg_class
    WHERE relname IN (TABLE word) AND relnamespace IN (TABLE namespace) AND relkind NOT IN ('i', 'I')),
family AS (TABLE named UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)
SELECT jsonb_build_object(
    'relations', ARRAY(SELECT oid::bigint FROM family),
    'columns', ARRAY(
        SELECT jsonb_build_array(attrelid::bigint, attnum) FROM pg_attribute
        WHERE attrelid IN (TABLE named) AND attnum > 0 AND NOT attisdropped
          AND (attname IN (TABLE word) OR ($1 -> 'whole_rows')::boolean)),
    'types', ARRAY(SELECT oid::bigint FROM pg_type
                   WHERE typname IN (TABLE word) AND typnamespace IN (TABLE namespace) AND typrelid = 0))
