-- about: a partitioned table's new foreign key to a table that the block makes is tied together after the swap
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO t VALUES (1, 1);
-- [change]
BEGIN;
CREATE TABLE kinds (id serial PRIMARY KEY); INSERT INTO kinds VALUES (2);
ALTER TABLE t ALTER n TYPE bigint; ALTER TABLE t ADD kind int DEFAULT 2 REFERENCES kinds;
COMMIT;
-- [writes]
INSERT INTO t VALUES (2, 2);
