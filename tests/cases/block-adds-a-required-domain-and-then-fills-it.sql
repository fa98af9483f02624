-- about: a domain rejects the NULL of a new column, although a later statement would fill every row
-- expect: error
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE DOMAIN amount AS int NOT NULL;
CREATE TABLE items (id int PRIMARY KEY, n int);
INSERT INTO items SELECT g, g FROM generate_series(1, 30) g;
-- [change]
BEGIN;
ALTER TABLE items ADD total amount;
UPDATE items SET total = n;
COMMIT;
