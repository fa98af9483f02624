-- about: a composite value with null fields is not null, and proving that needs no copy
-- expect: online
-- copy: never
-- group: recipes
-- [setup]
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t (id int PRIMARY KEY, p pair);
INSERT INTO t VALUES (1, ROW(1, 2)), (2, ROW(1, NULL)), (3, ROW(NULL, NULL));
-- [change]
ALTER TABLE t ALTER p SET NOT NULL;
-- [after]
INSERT INTO t VALUES (4, NULL);
