-- about: a virtual generated column can have no index, and still serves to find the rows that a write matters to
-- expect: transform
-- group: moves
-- since: 18
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, name text);
INSERT INTO carts SELECT g, 'c' || g FROM generate_series(1, 9) g;
CREATE TABLE items (id int PRIMARY KEY, slot int, cart int GENERATED ALWAYS AS (slot + 1) VIRTUAL);
INSERT INTO items SELECT g, g % 11 FROM generate_series(1, 200) g;
-- [change]
BEGIN;
ALTER TABLE items ADD name text;
UPDATE items SET name = c.name FROM carts c WHERE c.id = items.cart;
COMMIT;
-- [writes]
UPDATE carts SET name = 'other' WHERE id = 3;
