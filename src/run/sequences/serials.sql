-- The sequences from which some columns take their defaults or their identities.
WITH wanted AS (SELECT attrelid, attnum FROM pg_catalog.pg_attribute WHERE @COLUMNS@)
SELECT pg_catalog.to_json(ARRAY(
    SELECT seqrelid::bigint FROM pg_catalog.pg_sequence WHERE seqrelid IN (
        SELECT refobjid FROM wanted JOIN pg_catalog.pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
        JOIN pg_catalog.pg_depend ON (classid, objid) = (d.tableoid, d.oid)
        UNION
        SELECT objid FROM wanted JOIN pg_catalog.pg_depend
          ON (refclassid, refobjid, refobjsubid) = ('pg_catalog.pg_class'::pg_catalog.regclass, attrelid, attnum) AND deptype = 'i')))
