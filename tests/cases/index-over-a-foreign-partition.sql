-- about: an index that the server would not build on every partition is refused
-- expect: refusal
-- group: recipes
-- refusal: foreign table public.cold
-- [setup]
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER archive FOREIGN DATA WRAPPER nowhere;
CREATE TABLE t (id int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE cold PARTITION OF t FOR VALUES FROM (MINVALUE) TO (0) SERVER archive;
CREATE TABLE hot PARTITION OF t FOR VALUES FROM (0) TO (MAXVALUE);
INSERT INTO hot SELECT generate_series(1, 50000);
-- [change]
CREATE INDEX ON t (id);
