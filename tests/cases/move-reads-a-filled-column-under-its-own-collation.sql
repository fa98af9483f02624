-- about: later statements see a filled or retyped column under its own collation, and not under that of its source
-- expect: transform
-- group: moves
-- since: 15
-- flags: --assume-large
-- [setup]
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE carts (id int PRIMARY KEY, name text COLLATE caseless, code text COLLATE "C");
INSERT INTO carts VALUES (1, 'B', 'é'), (2, 'b', 'z'), (3, 'C', 'ü');
CREATE TABLE items (id int PRIMARY KEY, cart int, note text COLLATE "C", tag text COLLATE caseless, loud text);
INSERT INTO items SELECT g, 1 + g % 4, 'ö' || g, 'c' FROM generate_series(1, 200) g;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.loud := upper(NEW.loud); RETURN NEW; END';
CREATE TRIGGER shout BEFORE UPDATE OF loud ON items FOR EACH ROW EXECUTE FUNCTION shout();
-- [change]
BEGIN;
ALTER TABLE items ADD name text, ADD code text, ADD is_tagged boolean, ADD plain text COLLATE "POSIX" DEFAULT 'x';
UPDATE items SET name = c.name, code = c.code, plain = c.code FROM carts c WHERE c.id = items.cart;
DELETE FROM items WHERE name = 'b';
UPDATE items SET loud = note;
ALTER TABLE items ALTER note TYPE varchar(9);
UPDATE items SET code = upper(code), note = upper(note), is_tagged = name = tag, plain = upper(plain) || upper(plain COLLATE "default");
COMMIT;
-- [writes]
UPDATE carts SET name = 'c', code = 'à' WHERE id = 2;
