-- about: what PostgreSQL 18 added is carried
-- expect: transform
-- group: objects
-- since: 18
-- [setup]
CREATE TABLE t (id int CONSTRAINT has_id NOT NULL PRIMARY KEY, n int, m int, twice int GENERATED ALWAYS AS (m * 2) VIRTUAL, CHECK (m > 0) NOT ENFORCED);
CREATE TABLE heir (extra int CONSTRAINT own NOT NULL NO INHERIT) INHERITS (t);
CREATE TABLE loose (id int REFERENCES t NOT ENFORCED);
INSERT INTO t VALUES (1, 1, NULL), (2, 2, -2); INSERT INTO loose VALUES (9);
ALTER TABLE t ADD CONSTRAINT later NOT NULL m NOT VALID;
COMMENT ON CONSTRAINT has_id ON t IS 'named'; GRANT MAINTAIN ON t TO app_writer;
-- [change]
ALTER TABLE t ALTER n TYPE bigint;
-- [writes]
UPDATE t SET m = 5 WHERE id = 2;
