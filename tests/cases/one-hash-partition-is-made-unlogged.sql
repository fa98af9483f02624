-- about: the same below two levels, with no key
-- expect: transform
-- group: layout
-- [setup]
CREATE TABLE p (a int, b int) PARTITION BY LIST (a); CREATE TABLE q PARTITION OF p FOR VALUES IN (1, NULL) PARTITION BY HASH (b);
CREATE TABLE q0 PARTITION OF q FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE q1 (b int, a int); CREATE INDEX ON p (b);
ALTER TABLE q ATTACH PARTITION q1 FOR VALUES WITH (MODULUS 2, REMAINDER 1); INSERT INTO p SELECT nullif(g % 2, 0), g FROM generate_series(1, 100) g;
-- [change]
ALTER TABLE q1 SET UNLOGGED;
-- [writes]
UPDATE p SET b = b + 1000 WHERE b < 20;
-- [after]
SELECT 'q0'::regclass::oid < 'q1'::regclass::oid;
