-- about: a row that is deleted first need not meet what follows
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE items (id int PRIMARY KEY, total int CHECK (total >= 0), code text, note text);
INSERT INTO items SELECT g, g, g, nullif(g, 7) FROM generate_series(1, 30) g;
-- [change]
BEGIN;
DELETE FROM items WHERE note IS NULL;
ALTER TABLE items ALTER note SET NOT NULL, ADD CONSTRAINT short CHECK (length(code) < 3);
UPDATE items SET total = total + 1, note = note || '!';
UPDATE items SET total = total * 2;
ALTER TABLE items DROP CONSTRAINT short;
DELETE FROM items WHERE total > 50;
ALTER TABLE items ALTER id TYPE bigint;
COMMIT;
-- [writes]
INSERT INTO items VALUES (31, 0, 'too long', NULL), (32, 1, 'ok', 'new');
UPDATE items SET note = NULL WHERE id = 3;
