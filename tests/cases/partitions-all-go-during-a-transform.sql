-- about: the parent is changed all the same
-- expect: transform
-- group: layout
-- Only writes in flight leave rows for the change to copy.
-- except: block file sql dry-run
-- [setup]
CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1);
-- [change]
ALTER TABLE p ALTER n TYPE bigint;
-- [writes]
DROP TABLE p1;
