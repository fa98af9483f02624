-- about: a detached partition stays as it is, with no key and under a new foreign key
-- expect: transform
-- group: layout
-- [setup]
CREATE TABLE kind (id int PRIMARY KEY); INSERT INTO kind SELECT generate_series(0, 9);
CREATE TABLE p (a int, kind int REFERENCES kind) PARTITION BY LIST (a); CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p SELECT g % 3, g % 9 FROM generate_series(1, 90) g;
-- [change]
ALTER TABLE p ALTER kind TYPE bigint USING kind + 1;
-- [writes]
ALTER TABLE p DETACH PARTITION p0; UPDATE p0 SET kind = 9; TRUNCATE p1; INSERT INTO p VALUES (1, 1);
CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3); UPDATE p SET a = 3 WHERE kind = 2;
