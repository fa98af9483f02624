-- about: a partition made after a NOT VALID check keeps its valid copy
-- expect: transform
-- group: partitions
-- [setup]
CREATE TABLE t (id int, n int) PARTITION BY LIST (id);
CREATE TABLE early PARTITION OF t FOR VALUES IN (1);
INSERT INTO t VALUES (1, -1);
ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0) NOT VALID;
CREATE TABLE late PARTITION OF t FOR VALUES IN (2);
-- [change]
ALTER TABLE t ADD token float DEFAULT 1 + 0 * random();
-- [writes]
INSERT INTO t VALUES (2, 1);
-- [after]
SELECT conrelid::regclass::text, convalidated FROM pg_constraint WHERE conname = 'positive' ORDER BY 1;
