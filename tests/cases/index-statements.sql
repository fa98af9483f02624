-- about: indexes are made, adopted, rebuilt and dropped
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE t (id int, code varchar(5) CHECK (code IN ('a', 'b'))); INSERT INTO t VALUES (1, 'a');
CREATE INDEX one ON t (id); CREATE INDEX two ON t (code); CREATE SEQUENCE t_lower_idx; CREATE MATERIALIZED VIEW m AS SELECT id FROM t;
-- [change]
CREATE UNIQUE INDEX CONCURRENTLY key ON t (id);
ALTER TABLE t ADD PRIMARY KEY USING INDEX key;
CREATE INDEX ON t (lower(code) DESC) WITH (fillfactor = 50) WHERE code IN ('a', 'b') AND id BETWEEN 1 AND 5;
CREATE INDEX IF NOT EXISTS one ON t (code);
CREATE INDEX ON m (id);
DROP INDEX IF EXISTS one, two, missing;
REINDEX SCHEMA public;
