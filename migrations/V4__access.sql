-- Nobody but the catalog's owner has any right on it until that owner grants one.

CREATE FUNCTION recast.grant_access(role name, level text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF level NOT IN ('status', 'locks', 'operator') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no level of access "%s"', level),
            HINT = 'The levels are status, locks and operator.';
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA recast TO %1$I;
                    GRANT SELECT ON recast.schema_history TO %1$I', role);
    IF level IN ('status', 'operator') THEN
        EXECUTE format('GRANT SELECT ON recast.transforms, recast.events TO %I', role);
    END IF;
    IF level IN ('locks', 'operator') THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON recast.mutex TO %1$I;
                        GRANT SELECT ON recast.locks TO %1$I;
                        GRANT ALL ON SEQUENCE recast.tokens TO %1$I;
                        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA recast TO %1$I', role);
    END IF;
    IF level = 'operator' THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE ON recast.registry TO %1$I;
                        GRANT SELECT, INSERT ON recast.event_log TO %1$I;
                        GRANT SELECT, INSERT, UPDATE, DELETE ON recast.claims, recast.files TO %1$I', role);
    END IF;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA recast FROM PUBLIC;

-- The installer's default privileges are meant for the application's objects, not for these.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE pg_get_userbyid(d.defaclrole) = current_user AND a.grantee <> d.defaclrole
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA recast FROM %1$s;
                        REVOKE ALL ON ALL TABLES IN SCHEMA recast FROM %1$s;
                        REVOKE ALL ON ALL SEQUENCES IN SCHEMA recast FROM %1$s;
                        REVOKE ALL ON ALL FUNCTIONS IN SCHEMA recast FROM %1$s', grantee);
    END LOOP;
END $$;
