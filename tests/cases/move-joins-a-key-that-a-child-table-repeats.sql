-- about: a parent's primary key does not cover its children, so the join may find two rows
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int);
CREATE TABLE old_carts () INHERITS (carts);
INSERT INTO carts SELECT g, g % 7 FROM generate_series(1, 50) g;
INSERT INTO old_carts SELECT g, g % 7 FROM generate_series(40, 55) g;
CREATE TABLE items (id int PRIMARY KEY, cart int);
INSERT INTO items SELECT g, 1 + g % 60 FROM generate_series(1, 300) g;
-- [change]
BEGIN;
ALTER TABLE items ADD shop int;
UPDATE items SET shop = c.shop FROM carts c WHERE c.id = items.cart;
COMMIT;
-- [writes]
UPDATE carts SET shop = 99 WHERE id IN (3, 45);
INSERT INTO old_carts VALUES (4, 4), (58, 1);
