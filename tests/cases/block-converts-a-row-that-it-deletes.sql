-- about: a conversion fails for a row that a later statement would delete
-- expect: error
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE items (id int PRIMARY KEY, total int CHECK (total >= 0), code text, note text);
INSERT INTO items SELECT g, g, g, nullif(g, 7) FROM generate_series(1, 30) g;
-- [change]
BEGIN;
ALTER TABLE items ALTER code TYPE int USING code::int;
DELETE FROM items WHERE id > 20;
COMMIT;
-- [writes]
UPDATE items SET code = 'N/A' WHERE id = 25;
