-- about: a row whose column changes goes to its new partition
-- expect: transform
-- group: layout
-- command: partition e --hash at --partitions 3 --extend-key
-- writes: cutover
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
-- [writes]
UPDATE e SET n = 5, at = '2025-03-03' WHERE id = 1; DELETE FROM e WHERE id = 2; INSERT INTO e (at, n) VALUES ('1999-01-01', 7); UPDATE e SET at = at + 1 WHERE id < 50; UPDATE e SET n = 0 WHERE id < 99;
