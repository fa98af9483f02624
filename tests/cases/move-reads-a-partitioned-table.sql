-- about: each partition of the other table is followed
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL, name text);
INSERT INTO carts SELECT g, g % 7, 'c' || g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int, sku text, n int);
INSERT INTO items SELECT g, 1 + g % 45, 's' || g % 280, g FROM generate_series(1, 300) g;
CREATE TABLE payments (item int, amount int) PARTITION BY RANGE (amount);
CREATE TABLE small PARTITION OF payments FOR VALUES FROM (0) TO (50);
CREATE TABLE large PARTITION OF payments DEFAULT;
INSERT INTO payments SELECT g % 30, g FROM generate_series(1, 100) g;
-- [change]
BEGIN;
ALTER TABLE items ADD paid int;
UPDATE items SET paid = (SELECT sum(amount) FROM payments p WHERE p.item = items.id);
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late');
INSERT INTO items (id, cart, sku, n) VALUES (301, 51, 's7', 1), (302, 48, 'late', 2);
UPDATE items SET cart = 3, n = 1000 WHERE id = 10;
DELETE FROM items WHERE cart = 6 OR id = 5;
UPDATE payments SET amount = amount + 60 WHERE item = 2;
INSERT INTO payments VALUES (301, 5);
