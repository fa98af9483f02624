-- about: a row outside the bounds fails the attach, and leaves no helper
-- expect: error
-- group: recipes
-- [setup]
CREATE TABLE t (at int) PARTITION BY RANGE (at); CREATE TABLE fresh (at int); INSERT INTO fresh VALUES (50);
-- [change]
ALTER TABLE t ATTACH PARTITION fresh FOR VALUES FROM (0) TO (10);
