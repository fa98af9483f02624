-- One table says how far each file, each key and each script of `apply` has come.

ALTER TYPE recast.version_8 RENAME TO version_9;

ALTER TABLE recast.files RENAME TO journal;
ALTER TABLE recast.journal RENAME CONSTRAINT files_pkey TO journal_pkey;
-- A tool's history table, or else `key`, `script` or `apply` with what tells one of those from another.
ALTER TABLE recast.journal RENAME history TO program;
ALTER TABLE recast.journal RENAME version TO number;
ALTER TABLE recast.journal
    -- A digest of the statements that are done, unless the program's name implies them.
    ADD digest text,
    -- The changes that the program has registered or joined, in order.
    ADD changes uuid[] NOT NULL DEFAULT '{}',
    -- Whether the last of those changes stands for the next statements.
    ADD is_under_way boolean NOT NULL DEFAULT false,
    -- The digest of the next statement, if that has begun and commits by itself.
    ADD doubt text;
UPDATE recast.journal
SET digest = encode(sha256(convert_to(array_to_string(done, ''), 'UTF8')), 'hex'),
    changes = array_remove(ARRAY[change_id], NULL), is_under_way = change_id IS NOT NULL;
-- `done` is how many of the program's own statements are done.
ALTER TABLE recast.journal ALTER done TYPE integer USING cardinality(done), DROP change_id;

-- The changes that one run of a script has registered lie at rising positions, under one login and search path.
INSERT INTO recast.journal (program, number, done, changes, is_under_way)
SELECT 'apply ' || encode(script, 'hex'), row_number() OVER (), max(coalesce(script_done, position)),
       array_agg(id ORDER BY position), (array_agg(script_done IS NULL ORDER BY position DESC))[1]
FROM (SELECT DISTINCT ON (script, login, path, position) *
      FROM recast.registry, jsonb_extract_path_text(settings, 'values', 'search_path') path
      WHERE position IS NOT NULL AND ending IS NULL AND (unreported OR finished_at IS NULL)
      ORDER BY script, login, path, position, created_at DESC) newest
GROUP BY script, login, path;
ALTER TABLE recast.registry DROP script, DROP position, DROP script_done;

CREATE OR REPLACE FUNCTION recast.grant_access(role name, level text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF level NOT IN ('status', 'locks', 'operator') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no level of access "%s"', level),
            HINT = 'The levels are status, locks and operator.';
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA recast TO %1$I;
                    GRANT SELECT ON recast.schema_history TO %1$I', role);
    IF level IN ('status', 'operator') THEN
        EXECUTE format('GRANT SELECT ON recast.transforms, recast.events, recast.submissions TO %I', role);
    END IF;
    IF level IN ('locks', 'operator') THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON recast.mutex TO %1$I;
                        GRANT SELECT ON recast.locks TO %1$I;
                        GRANT ALL ON SEQUENCE recast.tokens TO %1$I;
                        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA recast TO %1$I', role);
    END IF;
    IF level = 'operator' THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE ON recast.registry, recast.own_queue TO %1$I;
                        GRANT SELECT, INSERT ON recast.event_log TO %1$I;
                        GRANT SELECT, INSERT, UPDATE, DELETE ON recast.claims, recast.journal TO %1$I;
                        GRANT EXECUTE ON ALL PROCEDURES IN SCHEMA recast TO %1$I', role);
    END IF;
END $$;
