-- about: a NOT NULL that is there already needs only validation
-- expect: online
-- group: recipes
-- since: 18
-- copy: never
-- [setup]
CREATE TABLE t (id int, n int);
INSERT INTO t VALUES (1, 1);
ALTER TABLE t ADD CONSTRAINT present NOT NULL n NOT VALID;
-- [change]
ALTER TABLE t ALTER n SET NOT NULL;
