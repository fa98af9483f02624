-- about: there is no online way
-- expect: refusal
-- group: layout
-- refusal: has no unique index
-- [setup]
CREATE TABLE t AS SELECT generate_series(1, 100) AS n; CREATE MATERIALIZED VIEW v AS SELECT n, n % 7 AS rest FROM t; DELETE FROM t WHERE n < 9;
-- [change]
REFRESH MATERIALIZED VIEW v;
