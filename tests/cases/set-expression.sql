-- about: a generated column gets a new expression
-- expect: transform
-- group: rows
-- since: 17
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (n * 2) STORED); CREATE INDEX ON t (g); GRANT MAINTAIN ON t TO app_writer;
INSERT INTO t SELECT g, g FROM generate_series(1, 20) g;
-- [change]
ALTER TABLE t ALTER g SET EXPRESSION AS (n * 3);
-- [writes]
UPDATE t SET n = 0 WHERE id = 1;
