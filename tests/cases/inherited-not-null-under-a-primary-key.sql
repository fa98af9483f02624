-- about: a child's primary key leaves its inherited NOT NULL inherited
-- expect: transform
-- group: partitions
-- [setup]
CREATE TABLE t (id int NOT NULL, n int); CREATE TABLE child () INHERITS (t);
ALTER TABLE child ADD PRIMARY KEY (id) INCLUDE (n) WITH (fillfactor = 80);
INSERT INTO child SELECT g, g FROM generate_series(1, 30) g;
-- [change]
ALTER TABLE t ALTER n TYPE bigint;
-- [writes]
UPDATE t SET n = 0 WHERE id = 2;
