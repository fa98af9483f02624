-- What uses some sequences, other than the objects that are already known.
SELECT to_jsonb(pg_describe_object(d.classid, d.objid, d.objsubid))
FROM jsonb_array_elements_text($1 -> 'sequences') sequence
JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = sequence::oid AND d.deptype = 'n'
WHERE NOT $1 -> 'known' @> to_jsonb(d.objid::bigint)
