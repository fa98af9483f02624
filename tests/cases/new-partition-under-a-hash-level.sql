-- about: a default partition below a hash partition is proved free of the new values
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE t (id int, kind int) PARTITION BY HASH (id);
CREATE TABLE h PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0) PARTITION BY LIST (kind);
CREATE TABLE rest PARTITION OF h DEFAULT;
INSERT INTO t VALUES (1, 2);
-- [change]
CREATE TABLE one PARTITION OF h FOR VALUES IN (1);
