-- about: a row whose key moves ahead would be changed twice
-- expect: refusal
-- group: layout
-- flags: --batch
-- refusal: changes the key
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int, parent int); INSERT INTO t SELECT g, g, NULL FROM generate_series(1, 300) g;
-- [change]
UPDATE t SET id = id + 1000;
