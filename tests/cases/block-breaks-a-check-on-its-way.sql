-- about: a CHECK fails for a value that a later statement would mend
-- expect: error
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE items (id int PRIMARY KEY, total int CHECK (total >= 0), code text, note text);
INSERT INTO items SELECT g, g, g, nullif(g, 7) FROM generate_series(1, 30) g;
-- [change]
BEGIN;
UPDATE items SET total = -total;
UPDATE items SET total = -total;
ALTER TABLE items ALTER id TYPE bigint;
COMMIT;
