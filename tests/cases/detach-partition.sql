-- about: a detach leaves no bounds behind
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE t (at int PRIMARY KEY CHECK (at <> 3)) PARTITION BY RANGE (at);
CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1), (11);
-- [change]
ALTER TABLE t DETACH PARTITION a;
ALTER TABLE t DETACH PARTITION b CONCURRENTLY;
