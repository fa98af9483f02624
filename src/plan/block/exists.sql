-- Whether an object of this kind and name is there. Any function of the name counts.
SELECT to_jsonb(CASE $1 ->> 'kind'
    WHEN 'EXTENSION' THEN EXISTS (SELECT FROM pg_extension WHERE extname = name)
    WHEN 'FUNCTION' THEN EXISTS (SELECT FROM pg_proc WHERE proname = name AND pronamespace = schema)
    WHEN 'COLLATION' THEN EXISTS (SELECT FROM pg_collation WHERE collname = name AND collnamespace = schema)
    ELSE EXISTS (SELECT FROM pg_class WHERE relname = name AND relnamespace = schema)
         OR EXISTS (SELECT FROM pg_type WHERE typname = name AND typnamespace = schema) END)
FROM (SELECT ($1 #>> '{name,name}')::name, (SELECT oid FROM pg_namespace WHERE nspname = $1 #>> '{name,schema}')) wanted (name, schema)
