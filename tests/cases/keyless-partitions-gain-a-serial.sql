-- about: rows without a key move between partitions
-- expect: transform
-- group: partitions
-- unordered: t1.seq, t2.seq
-- [setup]
CREATE TABLE t (k int, n int) PARTITION BY LIST (k);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t DEFAULT;
INSERT INTO t SELECT g % 3, g % 5 FROM generate_series(1, 30) g;
-- [change]
ALTER TABLE t ADD seq serial, ALTER n TYPE text USING n || '!';
-- [writes]
UPDATE t SET k = 1 WHERE n = 2;
-- [after]
SELECT count(DISTINCT seq) FROM t;
