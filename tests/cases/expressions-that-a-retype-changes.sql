-- about: checks, indexes and defaults on a retyped column print as after plain DDL
-- expect: transform
-- group: objects
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1 CHECK (n IN (1, 2)), m int, CHECK (n = ANY (ARRAY[m, id, 1])));
CREATE INDEX ON t (id) WHERE n NOT IN (3, 4);
CREATE INDEX ON t ((n = ANY (ARRAY[m, id])));
INSERT INTO t VALUES (1, 1, 1);
-- [change]
ALTER TABLE t ALTER n TYPE numeric;
-- [after]
INSERT INTO t VALUES (2, 1.5, 1);
