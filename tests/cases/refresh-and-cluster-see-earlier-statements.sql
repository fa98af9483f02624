-- about: a new unique index and a new mark count
-- expect: transform
-- group: layout
-- writes: before
-- whole: refusable
-- [setup]
CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (2), (1); CREATE MATERIALIZED VIEW v AS SELECT 1 AS n;
-- [change]
CREATE UNIQUE INDEX ON v (n);
REFRESH MATERIALIZED VIEW v;
CLUSTER t USING t_pkey;
CLUSTER t;
