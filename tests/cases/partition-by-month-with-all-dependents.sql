-- about: the result is that of the script which --dry-run prints
-- expect: transform
-- group: layout
-- command: partition "Ev" --range "At" --every month --extend-key
-- [setup]
CREATE TABLE kind (id int PRIMARY KEY); INSERT INTO kind VALUES (1);
CREATE TABLE "Ev" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, "At" timestamptz NOT NULL, kind int DEFAULT 1 REFERENCES kind, code text,
twice int GENERATED ALWAYS AS (id * 2) STORED, UNIQUE (code) INCLUDE (kind) WITH (fillfactor = 80) DEFERRABLE) WITH (fillfactor = 70);
ALTER TABLE "Ev" DROP gone, CLUSTER ON "Ev_pkey", REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY, OWNER TO app_owner;
CREATE UNIQUE INDEX lowered ON "Ev" (lower(code)) WHERE kind = 1; CREATE POLICY own ON "Ev" USING (kind = 1); GRANT SELECT ON "Ev" TO PUBLIC;
CREATE TRIGGER quiet BEFORE UPDATE ON "Ev" FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger(); COMMENT ON TABLE "Ev" IS 'events';
CREATE STATISTICS pair ON kind, code FROM "Ev"; CREATE FUNCTION label("Ev") RETURNS text RETURN $1.code; CREATE VIEW v AS SELECT id FROM "Ev";
INSERT INTO "Ev" ("At", code) SELECT timestamptz '2001-01-01 UTC' + g * interval '1 day', g FROM generate_series(1, 80) g;
-- [writes]
UPDATE "Ev" SET "At" = '2001-03-03 UTC' WHERE id = 1; DELETE FROM "Ev" WHERE id = 2; INSERT INTO "Ev" ("At") VALUES ('infinity');
-- [after]
INSERT INTO "Ev" ("At") VALUES ('2001-02-02 UTC') RETURNING id, tableoid::regclass;
SELECT relname, relreplident, reloptions, relowner::regrole FROM pg_class WHERE relname = 'Ev_p20010201';
