SELECT format('cannot drop %s %s, because %s %s depends on it', used.type, used.name, dependent.type, dependent.identity)
FROM pg_namespace n
CROSS JOIN LATERAL (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid
    UNION SELECT tableoid, oid FROM pg_type WHERE typnamespace = n.oid) member
JOIN pg_depend d ON (d.refclassid, d.refobjid) = (member.classid, member.objid) AND d.deptype = 'n'
CROSS JOIN pg_identify_object(d.classid, d.objid, d.objsubid) dependent
CROSS JOIN pg_identify_object(member.classid, member.objid, 0) used
WHERE n.nspname = @GONE@ AND dependent.identity !~ '(^| on |\mfor )@WORKSPACE@'
LIMIT 1
