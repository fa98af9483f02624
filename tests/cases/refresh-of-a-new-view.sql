-- about: a view that the script has made has no readers
-- expect: direct
-- group: layout
-- [setup]
CREATE TABLE t AS SELECT generate_series(1, 100) AS n; CREATE MATERIALIZED VIEW v AS SELECT n, n % 7 AS rest FROM t; DELETE FROM t WHERE n < 9;
-- [change]
CREATE MATERIALIZED VIEW IF NOT EXISTS w AS TABLE t;
DELETE FROM t WHERE n > 50;
REFRESH MATERIALIZED VIEW w;
-- [after]
TABLE w ORDER BY n;
