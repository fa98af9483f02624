-- about: the first use of an extension's type comes with its CREATE EXTENSION
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text, n int);
INSERT INTO sales (state, n) VALUES ('new', 1), ('paid', 2);
-- [change]
BEGIN;
CREATE EXTENSION IF NOT EXISTS citext;
ALTER TABLE sales ALTER state TYPE citext USING upper(state)::citext;
COMMIT;
-- [writes]
INSERT INTO sales (state, n) VALUES ('paid', 7);
