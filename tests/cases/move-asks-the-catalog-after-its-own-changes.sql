-- about: a condition sees what the earlier statements did, and not the shadows
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL, name text);
INSERT INTO carts SELECT g, g % 7, 'c' || g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int, sku text, n int);
INSERT INTO items SELECT g, 1 + g % 45, 's' || g % 280, g FROM generate_series(1, 300) g;
-- [change]
BEGIN;
ALTER TABLE items ADD code int UNIQUE;
DO $$ BEGIN
    IF NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conname = 'items_code_key' AND conrelid = 'public.items'::regclass) THEN
        DROP TABLE carts;
    END IF;
    IF EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = 'public' AND table_name = 'items' AND column_name = 'n' AND data_type = 'integer') THEN
        ALTER TABLE items ALTER n TYPE bigint;
    END IF;
    IF NOT EXISTS (SELECT FROM information_schema.columns c WHERE c.table_name = 'items' AND c.column_name = 'twice') THEN
        ALTER TABLE items ADD twice int;
        UPDATE items SET twice = 2 * n;
    END IF;
END $$;
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late');
INSERT INTO items (id, cart, sku, n) VALUES (301, 51, 's7', 1), (302, 48, 'late', 2);
UPDATE items SET cart = 3, n = 1000 WHERE id = 10;
DELETE FROM items WHERE cart = 6 OR id = 5;
