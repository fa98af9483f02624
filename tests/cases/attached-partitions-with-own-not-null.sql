-- about: from PostgreSQL 18 on, an attached partition keeps its own names for inherited NOT NULL constraints
-- expect: transform
-- group: partitions
-- [setup]
CREATE TABLE t (id int, k int, n int NOT NULL, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
CREATE TABLE t1 (id int NOT NULL, k int NOT NULL, n int NOT NULL) PARTITION BY HASH (id);
CREATE TABLE t10 (id int NOT NULL, k int NOT NULL, n int NOT NULL); CREATE TABLE t2 PARTITION OF t DEFAULT;
ALTER TABLE t1 ATTACH PARTITION t10 FOR VALUES WITH (MODULUS 1, REMAINDER 0); ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);
INSERT INTO t SELECT g, g % 3, g FROM generate_series(1, 30) g;
-- [change]
ALTER TABLE t ALTER n TYPE bigint;
-- [writes]
UPDATE t SET k = 1 WHERE id = 2;
-- [after]
SELECT conrelid::regclass::text, conname, conislocal FROM pg_constraint WHERE connamespace = 'public'::regnamespace ORDER BY 1, 2;
ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (40, 1, NULL);
