-- about: a looked-up value meets the check of its row as that is now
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
ALTER TABLE items ADD shop int CHECK (shop <= most);
UPDATE items SET shop = c.shop FROM carts c WHERE c.id = items.cart;
COMMIT;
-- [writes]
UPDATE items SET most = 99 WHERE id = 3;
UPDATE carts SET shop = 99 WHERE id = 3;
DELETE FROM carts WHERE id = 4;
