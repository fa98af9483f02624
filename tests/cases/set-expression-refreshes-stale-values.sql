-- about: the same expression, set again, computes the values anew
-- expect: transform
-- group: rows
-- since: 17
-- [setup]
CREATE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (scale(n)) STORED);
INSERT INTO t SELECT g, g FROM generate_series(1, 20) g;
CREATE OR REPLACE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
-- [change]
ALTER TABLE t ALTER g SET EXPRESSION AS (scale(n));
-- [writes]
DELETE FROM t WHERE id = 1;
