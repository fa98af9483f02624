-- about: looked-up values may trade places under a unique key
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL);
INSERT INTO carts SELECT g, g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int NOT NULL, most int);
INSERT INTO items SELECT g, g, g FROM generate_series(1, 50) g;
-- [change]
BEGIN;
ALTER TABLE items ADD shop int UNIQUE;
UPDATE items SET shop = c.shop FROM carts c WHERE c.id = items.cart;
COMMIT;
-- [writes]
UPDATE carts SET shop = 7 - shop WHERE id IN (3, 4);
