-- about: a script may clear the way for its own transform
-- expect: transform
-- group: objects
-- writes: before
-- whole: refusable
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);
CREATE VIEW v AS SELECT n FROM t; CREATE VIEW w AS TABLE v; CREATE MATERIALIZED VIEW m AS SELECT id FROM t;
-- [change]
DROP MATERIALIZED VIEW m; DROP VIEW w, v;
ALTER TABLE t ALTER n TYPE bigint;
CREATE VIEW v AS SELECT n FROM t;
