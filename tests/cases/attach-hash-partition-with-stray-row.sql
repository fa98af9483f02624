-- about: a row of another remainder fails the attach
-- expect: error
-- group: recipes
-- [setup]
CREATE TABLE t (id int) PARTITION BY HASH (id);
CREATE TABLE t1 AS SELECT generate_series(1, 50) AS id;
-- [change]
ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
