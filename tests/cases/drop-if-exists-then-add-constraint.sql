-- about: the idempotent way of adding a constraint needs no copy on its first run
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int, n int); INSERT INTO p VALUES (1); INSERT INTO t VALUES (1, 1);
-- [change]
ALTER TABLE t DROP CONSTRAINT IF EXISTS positive, ADD CONSTRAINT positive CHECK (n > 0);
ALTER TABLE t DROP CONSTRAINT IF EXISTS parent, ADD CONSTRAINT parent FOREIGN KEY (id) REFERENCES p;
ALTER TABLE t DROP CONSTRAINT IF EXISTS single, ADD CONSTRAINT single UNIQUE (n);
