-- about: a trigger that calls only the clock means the same under any path
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL, name text);
INSERT INTO carts SELECT g, g % 7, 'c' || g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int, sku text, n int);
INSERT INTO items SELECT g, 1 + g % 45, 's' || g % 280, g FROM generate_series(1, 300) g;
ALTER TABLE items ADD year int;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = '' AS 'BEGIN NEW.year := (now() > ''2000-01-01'')::int; RETURN NEW; END';
CREATE TRIGGER stamp BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION stamp();
-- [change]
BEGIN;
ALTER TABLE items ADD code text;
UPDATE items SET code = sku;
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late');
INSERT INTO items (id, cart, sku, n) VALUES (301, 51, 's7', 1), (302, 48, 'late', 2);
UPDATE items SET cart = 3, n = 1000 WHERE id = 10;
DELETE FROM items WHERE cart = 6 OR id = 5;
