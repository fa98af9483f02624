-- about: a DELETE filters the copy, also of rows written meanwhile, beside renames and a new sequence
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, amount text);
INSERT INTO t SELECT g, CASE WHEN g % 10 = 0 THEN 'n/a' ELSE g::text END FROM generate_series(1, 200) g;
-- [change]
BEGIN;
DELETE FROM t WHERE amount = 'n/a';
ALTER TABLE t RENAME amount TO cents;
ALTER TABLE t ALTER cents TYPE int USING cents::int * 100;
CREATE SEQUENCE ledger_ids START 1000;
ALTER TABLE t ALTER id SET DEFAULT nextval('ledger_ids');
ALTER SEQUENCE ledger_ids OWNED BY t.id;
ALTER TABLE t RENAME TO ledger;
COMMIT;
-- [writes]
UPDATE t SET amount = 'n/a' WHERE id = 1;
UPDATE t SET amount = '7' WHERE id = 10;
INSERT INTO t VALUES (201, 'n/a'), (202, '8');
-- [after]
INSERT INTO ledger (cents) VALUES (1) RETURNING id;
