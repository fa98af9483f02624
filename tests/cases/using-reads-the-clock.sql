-- about: now() in USING has one value for every row
-- expect: transform
-- group: rows
-- unordered: t.at
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, at text); INSERT INTO t SELECT generate_series(1, 10);
-- [change]
ALTER TABLE t ALTER at TYPE timestamptz USING coalesce(at::timestamptz, now());
-- [writes]
INSERT INTO t VALUES (11);
-- [after]
SELECT count(DISTINCT at), count(at) FROM t;
