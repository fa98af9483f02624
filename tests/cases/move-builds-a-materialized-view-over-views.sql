-- about: new views are made over the copies, and filled as late as can be
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE carts (id int PRIMARY KEY, shop int NOT NULL, name text);
INSERT INTO carts SELECT g, g % 7, 'c' || g FROM generate_series(1, 50) g;
CREATE TABLE items (id int PRIMARY KEY, cart int, sku text, n int);
INSERT INTO items SELECT g, 1 + g % 45, 's' || g % 280, g FROM generate_series(1, 300) g;
CREATE VIEW totals AS SELECT cart, sum(n) FROM items GROUP BY 1;
CREATE MATERIALIZED VIEW quick AS TABLE totals;
CREATE VIEW other AS SELECT id FROM items;
-- [change]
BEGIN;
DROP MATERIALIZED VIEW quick;
DROP VIEW totals;
ALTER TABLE items ADD weight int DEFAULT 2;
CREATE VIEW labels AS SELECT id, upper(name) AS label FROM carts;
CREATE VIEW totals AS SELECT cart, label, sum(n * weight) FROM items JOIN labels ON labels.id = cart GROUP BY 1, 2;
CREATE MATERIALIZED VIEW quick AS TABLE totals;
CREATE UNIQUE INDEX ON quick (cart);
COMMIT;
-- [writes]
UPDATE carts SET shop = 99, name = 'other' WHERE id = 3;
DELETE FROM carts WHERE id = 4;
INSERT INTO carts VALUES (51, 42, 'late');
INSERT INTO items (id, cart, sku, n) VALUES (301, 51, 's7', 1), (302, 48, 'late', 2);
UPDATE items SET cart = 3, n = 1000 WHERE id = 10;
DELETE FROM items WHERE cart = 6 OR id = 5;
-- [after]
SELECT * FROM quick ORDER BY 1;
