-- about: a fill that reads an earlier one keeps the two statements' rows apart, although they have one name
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY);
INSERT INTO carts SELECT generate_series(1, 20);
CREATE TABLE items (id int PRIMARY KEY, cart int NOT NULL);
INSERT INTO items SELECT g, 1 + g * g % 20 FROM generate_series(1, 100) g;
-- [change]
BEGIN;
ALTER TABLE carts ADD size bigint;
UPDATE carts SET size = (SELECT count(*) FROM items WHERE items.cart = carts.id);
ALTER TABLE items ADD fellows bigint;
UPDATE items SET fellows = carts.size FROM carts WHERE carts.id = items.cart;
COMMIT;
-- [writes]
INSERT INTO items VALUES (101, 2);
UPDATE items SET cart = 3 WHERE id = 10;
