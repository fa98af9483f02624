-- Each temporary object of this session, and whether a lasting one has its name.
WITH object (name, schema) AS NOT MATERIALIZED (
    SELECT relname, relnamespace FROM pg_catalog.pg_class UNION ALL SELECT typname, typnamespace FROM pg_catalog.pg_type
)
SELECT pg_catalog.to_json(ARRAY(
    SELECT DISTINCT pg_catalog.jsonb_build_array(name, EXISTS (
        SELECT FROM object other WHERE other.name = own.name AND other.schema <> own.schema
           AND NOT pg_catalog.pg_is_other_temp_schema(other.schema)))
    FROM object own WHERE pg_catalog.pg_my_temp_schema() <> 0 AND schema = pg_catalog.pg_my_temp_schema()))
