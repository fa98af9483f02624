-- about: a cast fails for a row whose value a later statement would replace without reading it
-- expect: error
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE items (id int PRIMARY KEY, code text);
INSERT INTO items SELECT g, CASE g WHEN 7 THEN 'none' ELSE g::text END FROM generate_series(1, 30) g;
-- [change]
BEGIN;
ALTER TABLE items ALTER code TYPE int USING code::int;
UPDATE items SET code = 0 WHERE id = 7 OR id > 20;
COMMIT;
