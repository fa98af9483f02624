-- about: the result is that of the script that a person would write
-- expect: transform
-- group: layout
-- command: partition t --range id --every 100
-- writes: cutover
-- [setup]
CREATE TABLE t (id serial PRIMARY KEY, n int CHECK (n > 0)); CREATE INDEX by_n ON t (n); INSERT INTO t (n) SELECT generate_series(1, 150);
CREATE TABLE c (t_id int REFERENCES t ON DELETE CASCADE); INSERT INTO c VALUES (1), (120); CREATE VIEW v AS SELECT id FROM t;
-- [plain]
BEGIN; ALTER TABLE c DROP CONSTRAINT c_t_id_fkey; ALTER SEQUENCE t_id_seq OWNED BY NONE; CREATE SCHEMA old; ALTER TABLE t SET SCHEMA old;
CREATE TABLE t (id int DEFAULT nextval('t_id_seq') PRIMARY KEY, n int CHECK (n > 0)) PARTITION BY RANGE (id); CREATE INDEX by_n ON t (n);
SELECT format('CREATE TABLE t_p%s PARTITION OF t FOR VALUES FROM (%1$s) TO (%s)', g, g + 100) FROM generate_series(0, 500, 100) g \gexec
CREATE TABLE t_default PARTITION OF t DEFAULT; INSERT INTO t TABLE old.t; ALTER SEQUENCE t_id_seq OWNED BY t.id;
CREATE OR REPLACE VIEW v AS SELECT id FROM t; ALTER TABLE c ADD FOREIGN KEY (t_id) REFERENCES t ON DELETE CASCADE;
DROP TABLE old.t; DROP SCHEMA old; COMMIT;
-- [writes]
UPDATE t SET id = -5 WHERE id = 2; DELETE FROM t WHERE id = 120; INSERT INTO t (n) VALUES (1); UPDATE t SET id = 3000 WHERE id = 101;
