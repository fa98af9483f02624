-- about: a domain is replaced by a stricter one under the same name
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE DOMAIN code AS text;
CREATE TABLE t (id int PRIMARY KEY, code code);
INSERT INTO t SELECT g, 'c' || g FROM generate_series(1, 200) g;
-- [change]
BEGIN;
ALTER DOMAIN code RENAME TO code_old;
CREATE DOMAIN code AS varchar(8) CHECK (VALUE LIKE 'c%');
ALTER TABLE t ALTER code TYPE code USING code::text;
DROP DOMAIN code_old;
COMMIT;
-- [writes]
INSERT INTO t VALUES (201, 'c201');
-- [after]
INSERT INTO t VALUES (202, 'x');
