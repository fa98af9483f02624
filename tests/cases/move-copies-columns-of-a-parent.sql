-- about: a parent that no row refers to has values which would not convert, and one row has no parent
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop bigint, name text, code text);
INSERT INTO carts SELECT g, g % 7, 'c' || g, g FROM generate_series(1, 50) g;
INSERT INTO carts VALUES (90, 5000000000, 'much too long', 'none');
CREATE TABLE items (id int PRIMARY KEY, cart int);
INSERT INTO items SELECT g, 1 + g % 52 FROM generate_series(1, 3000) g;
ANALYZE carts, items;
-- [change]
BEGIN;
ALTER TABLE items ADD shop int, ADD name varchar(5), ADD code int, ADD inner_code int;
UPDATE items SET shop = c.shop, name = c.name, code = coalesce(c.code::int, 0) FROM carts c WHERE c.id = items.cart AND items.id > 9;
UPDATE items SET inner_code = c.n FROM (SELECT id, coalesce(code::int, 0) AS n FROM carts) c WHERE c.id = items.cart;
DELETE FROM items WHERE id % 100 = 0;
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late', '1');
UPDATE items SET cart = 3 WHERE id = 10;
