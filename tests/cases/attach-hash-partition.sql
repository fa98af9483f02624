-- about: a helper check proves hash bounds
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id);
CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE t1 (id int NOT NULL);
INSERT INTO t1 SELECT g FROM generate_series(1, 50) g WHERE satisfies_hash_partition('t'::regclass, 2, 1, g);
-- [change]
ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
