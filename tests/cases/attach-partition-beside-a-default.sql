-- about: helper checks spare the scans of the new and the default partition
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE kinds (id int PRIMARY KEY); INSERT INTO kinds VALUES (1);
CREATE TABLE t (id int, at int, kind int REFERENCES kinds, PRIMARY KEY (id, at)) PARTITION BY RANGE (at); CREATE INDEX ON t (kind);
CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 500, 1);
CREATE TABLE fresh (LIKE t); INSERT INTO fresh VALUES (2, 5, 1);
-- [change]
ALTER TABLE t ATTACH PARTITION fresh FOR VALUES FROM (0) TO (10);
CREATE TABLE later PARTITION OF t FOR VALUES FROM (10) TO (20);
