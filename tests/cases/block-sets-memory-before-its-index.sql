-- about: a setting that only tunes an index build cannot change the result
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text, n int);
INSERT INTO sales (state, n) VALUES ('new', 1), ('paid', 2);
-- [change]
BEGIN;
ALTER TABLE sales ALTER n TYPE bigint;
SET LOCAL maintenance_work_mem = '128MB';
CREATE INDEX sales_n ON sales (n);
COMMIT;
-- [writes]
INSERT INTO sales (state, n) VALUES ('paid', 7);
