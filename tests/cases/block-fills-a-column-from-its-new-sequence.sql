-- about: a default may draw on a sequence that the block has just made
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- unordered: sales.receipt
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text, n int);
INSERT INTO sales (state, n) VALUES ('new', 1), ('paid', 2);
-- [change]
BEGIN;
CREATE SEQUENCE receipts START 1000;
ALTER TABLE sales ADD receipt bigint NOT NULL DEFAULT nextval('public.receipts'::regclass);
ALTER SEQUENCE receipts OWNED BY sales.receipt;
COMMIT;
-- [writes]
INSERT INTO sales (state, n) VALUES ('paid', 7);
-- [after]
SELECT count(DISTINCT receipt), min(receipt) >= 1000 FROM sales;
