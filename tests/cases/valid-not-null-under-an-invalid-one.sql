-- about: a child keeps the NOT NULL that was validated on it alone
-- expect: transform
-- group: partitions
-- since: 18
-- [setup]
CREATE TABLE t (id int, n int);
CREATE TABLE lax () INHERITS (t);
CREATE TABLE proved () INHERITS (t);
INSERT INTO lax VALUES (1, NULL);
ALTER TABLE t ADD CONSTRAINT present NOT NULL n NOT VALID;
ALTER TABLE proved VALIDATE CONSTRAINT present;
-- [change]
ALTER TABLE t ALTER id TYPE bigint;
-- [writes]
INSERT INTO proved VALUES (2, 1);
-- [after]
SELECT conrelid::regclass::text, convalidated FROM pg_constraint WHERE conname = 'present' ORDER BY 1;
