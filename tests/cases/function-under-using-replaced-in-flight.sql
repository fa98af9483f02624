-- about: a function that only another function's body names is replaced, and every row gets the new one's value
-- expect: transform
-- group: borders
-- [setup]
CREATE FUNCTION "Rate of change"() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2';
CREATE FUNCTION scaled(n int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN n * "Rate of change"(); END';
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1), (2, 2);
-- [change]
ALTER TABLE t ALTER n TYPE bigint USING Scaled(n), ADD rate int DEFAULT "Rate of change"();
-- [writes]
CREATE OR REPLACE FUNCTION "Rate of change"() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 3';
INSERT INTO t VALUES (3, 3);
