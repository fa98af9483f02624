-- Whether any of these words names a volatile function outside the server's own, or a relation
-- with a trigger or a rule. Only through those can a query change the schema.
SELECT to_jsonb(EXISTS (
    SELECT FROM jsonb_array_elements_text($1) word
    WHERE EXISTS (SELECT FROM pg_proc WHERE proname = word::name AND provolatile = 'v' AND oid >= 16384)
       OR EXISTS (SELECT FROM pg_class c WHERE relname = word::name AND c.oid >= 16384
                  AND (relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)))))
