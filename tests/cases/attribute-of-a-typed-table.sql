-- about: a change of type that cascades to a table is refused
-- expect: refusal
-- group: objects
-- refusal: may rewrite every table of the type
-- [setup]
CREATE TYPE pair AS (id int, n int);
CREATE TABLE t OF pair;
INSERT INTO t SELECT g, g FROM generate_series(1, 50000) g;
-- [change]
ALTER TYPE pair ALTER ATTRIBUTE n TYPE bigint CASCADE;
