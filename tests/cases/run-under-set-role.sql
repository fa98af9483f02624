-- about: a script's SET ROLE and search path reach the worker
-- expect: transform
-- group: rows
-- [setup]
CREATE SCHEMA app AUTHORIZATION app_owner; SET ROLE app_owner;
CREATE TABLE app.t (id serial PRIMARY KEY, n int); INSERT INTO app.t (n) VALUES (1);
CREATE FUNCTION app.twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
-- [change]
SET ROLE app_owner; SET search_path = app;
ALTER TABLE t ALTER n TYPE bigint USING twice(n);
-- [writes]
INSERT INTO app.t (n) VALUES (2);
