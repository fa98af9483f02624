-- about: a write to a parent reaches the rows that join it only under the statement's own collation
-- expect: transform
-- group: moves
-- since: 15
-- flags: --assume-large
-- [setup]
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE shops (code text PRIMARY KEY, name text);
INSERT INTO shops VALUES ('A', 'first'), ('B', 'second');
CREATE TABLE items (id int PRIMARY KEY, shop text);
INSERT INTO items SELECT g, (ARRAY['a', 'B', 'c'])[1 + g % 3] FROM generate_series(1, 200) g;
-- [change]
BEGIN;
ALTER TABLE items ADD name text;
UPDATE items SET name = s.name FROM shops s WHERE s.code = items.shop COLLATE caseless;
COMMIT;
-- [writes]
UPDATE shops SET name = 'renamed' WHERE code = 'A';
INSERT INTO shops VALUES ('C', 'third');
