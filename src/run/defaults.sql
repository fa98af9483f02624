-- Those of an INSERT's returned columns whose values can be written into it, each with its place among them.
SELECT to_json(ARRAY(
    SELECT json_build_array(place, attname)
    FROM (VALUES @RETURNED@) returned (place, relation, number)
    JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (relation, number) AND attnum > 0 AND attgenerated = ''
    LEFT JOIN pg_catalog.pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    WHERE (d.oid IS NOT NULL OR attidentity <> '') AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_class s
        WHERE relkind = 'S' AND NOT (@IS_REAL@ AND age(s.xmin) > 0)
          AND (s.oid = pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass
               OR s.oid IN (SELECT refobjid FROM pg_catalog.pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid)))))
