-- about: the first look at old rows passes all that the constraints themselves pass
-- expect: online
-- copy: never
-- group: recipes
-- [setup]
CREATE TABLE codes (code char(4) PRIMARY KEY, a int, b int, UNIQUE (a, b));
INSERT INTO codes VALUES ('ab', 1, 1);
CREATE TABLE t (code text, a int, b int, n int);
CREATE TABLE heir () INHERITS (t);
INSERT INTO t VALUES ('ab ', 9, NULL, NULL), (NULL, 1, 1, 1);
INSERT INTO heir VALUES ('zz', 9, 9, -1);
-- [change]
ALTER TABLE t ADD FOREIGN KEY (code) REFERENCES codes, ADD FOREIGN KEY (a, b) REFERENCES codes (a, b),
    ADD CHECK (n > 0) NO INHERIT;
-- [after]
INSERT INTO t VALUES ('zz');
