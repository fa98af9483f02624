-- about: constraints are dropped and added in one statement
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
CREATE TABLE t (id int PRIMARY KEY, k int, n int CONSTRAINT positive CHECK (n > 0) CONSTRAINT to_p REFERENCES p); INSERT INTO t VALUES (1, 1, 1);
ALTER TABLE t ADD CONSTRAINT later CHECK (k > 0) NOT VALID;
-- [change]
ALTER TABLE t DROP CONSTRAINT positive, ADD CONSTRAINT positive CHECK (n >= 0), DROP CONSTRAINT to_p,
  ADD CONSTRAINT to_p FOREIGN KEY (n) REFERENCES p ON DELETE CASCADE, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k);
ALTER TABLE t VALIDATE CONSTRAINT later;
