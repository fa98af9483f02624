-- about: each new function finds the others by their real names
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text, n int);
INSERT INTO sales (state, n) VALUES ('new', 1), ('paid', 2);
-- [change]
BEGIN;
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2';
CREATE FUNCTION scaled(n int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN public.twice(n) + 1; END';
ALTER TABLE sales ALTER n TYPE bigint USING scaled(n);
COMMIT;
-- [writes]
INSERT INTO sales (state, n) VALUES ('paid', 7);
