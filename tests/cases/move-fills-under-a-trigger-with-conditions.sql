-- about: Diesel's trigger stamps only the rows that change
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL, name text);
INSERT INTO carts SELECT g, g % 7, 'c' || g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int, sku text, n int);
INSERT INTO items SELECT g, 1 + g % 45, 's' || g % 280, g FROM generate_series(1, 300) g;
ALTER TABLE items ADD revision int DEFAULT 0;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW IS DISTINCT FROM OLD AND NEW.revision IS NOT DISTINCT FROM OLD.revision THEN NEW.revision := OLD.revision + 1; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER a BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE FUNCTION tenfold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.revision = NEW.revision * 10; RETURN NEW; END';
CREATE TRIGGER b BEFORE UPDATE ON items FOR EACH ROW WHEN (NEW.n > 100) EXECUTE FUNCTION tenfold();
-- [change]
BEGIN;
ALTER TABLE items ADD code text;
UPDATE items SET code = nullif(sku, 's7') WHERE n % 2 = 1;
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late');
INSERT INTO items (id, cart, sku, n) VALUES (301, 51, 's7', 1), (302, 48, 'late', 2);
UPDATE items SET cart = 3, n = 1000 WHERE id = 10;
DELETE FROM items WHERE cart = 6 OR id = 5;
