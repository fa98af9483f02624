-- about: views keep their owners, and an unfilled materialized view stays so
-- expect: transform
-- group: objects
-- flags: --rebuild-views
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, code varchar(5)); INSERT INTO t VALUES (1, 'a'); GRANT SELECT ON t TO app_reader;
CREATE SCHEMA r; CREATE VIEW r.v AS SELECT code FROM t; ALTER VIEW r.v OWNER TO app_reader; ALTER VIEW r.v ALTER code SET DEFAULT 'x';
CREATE MATERIALIZED VIEW r.full_one AS TABLE r.v; ALTER MATERIALIZED VIEW r.full_one OWNER TO app_reader;
CREATE MATERIALIZED VIEW r.empty_one AS SELECT id FROM t WITH NO DATA;
-- [change]
ALTER TABLE t ALTER code TYPE varchar(9);
-- [plain]
DROP VIEW r.v CASCADE; ALTER TABLE t ALTER code TYPE varchar(9);
CREATE VIEW r.v AS SELECT code FROM t; ALTER VIEW r.v OWNER TO app_reader; ALTER VIEW r.v ALTER code SET DEFAULT 'x';
CREATE MATERIALIZED VIEW r.full_one AS TABLE r.v; ALTER MATERIALIZED VIEW r.full_one OWNER TO app_reader;
