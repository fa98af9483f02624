-- about: a view with a unique index is refreshed without a long lock
-- expect: online
-- group: layout
-- copy: never
-- whole: refusable
-- [setup]
CREATE TABLE t AS SELECT generate_series(1, 100) AS n; CREATE MATERIALIZED VIEW v AS SELECT n, n % 7 AS rest FROM t; DELETE FROM t WHERE n < 9;
CREATE UNIQUE INDEX ON v (n);
-- [change]
REFRESH MATERIALIZED VIEW v;
-- [after]
TABLE v ORDER BY n;
