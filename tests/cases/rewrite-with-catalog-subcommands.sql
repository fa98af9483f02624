-- about: a rewrite carries the statement's other subcommands
-- expect: transform
-- group: rows
-- [setup]
CREATE TABLE t (id serial PRIMARY KEY, gone serial, n int, m int CHECK (m > 0), g int GENERATED ALWAYS AS (m + 1) STORED);
CREATE VIEW v AS SELECT id FROM t; CREATE TABLE child (id int REFERENCES t);
INSERT INTO t (n, m) VALUES (1, 1), (2, 2);
-- [change]
ALTER TABLE t ALTER n TYPE bigint USING n + gone, DROP gone CASCADE, OWNER TO app_owner, ALTER g DROP EXPRESSION,
  DROP CONSTRAINT t_m_check, ENABLE ROW LEVEL SECURITY, SET (fillfactor = 70), REPLICA IDENTITY FULL;
-- [writes]
INSERT INTO t (n, m) VALUES (3, 3);
