-- about: an identity on a partitioned table goes on from where it was
-- expect: transform
-- group: partitions
-- [setup]
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, k int, n int, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t2 (n int, k int NOT NULL, id int NOT NULL); ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
INSERT INTO t (k, n) SELECT g % 3, g FROM generate_series(1, 30) g;
-- [change]
ALTER TABLE t ALTER id TYPE bigint;
-- [writes]
INSERT INTO t (k) VALUES (1); UPDATE t SET k = 1 WHERE id = 2;
-- [after]
INSERT INTO t (k) VALUES (2) RETURNING id;
