-- about: a cast in a join fails for no row that a condition keeps out, that is deleted first, or that has come and gone
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE posts (id int PRIMARY KEY, title text);
INSERT INTO posts SELECT g, 'post ' || g FROM generate_series(1, 20) g;
CREATE TABLE codes (code text PRIMARY KEY, label text);
INSERT INTO codes SELECT g, 'label ' || g FROM generate_series(1, 5) g;
CREATE TABLE likes (id int PRIMARY KEY, kind text, ref text, level int);
INSERT INTO likes SELECT g, CASE WHEN g % 5 = 0 THEN 'page' ELSE 'post' END, CASE WHEN g % 5 = 0 THEN 'about' ELSE (g % 23)::text END, g % 7 FROM generate_series(1, 300) g;
CREATE TABLE shares (LIKE likes INCLUDING ALL);
INSERT INTO shares TABLE likes;
-- [change]
BEGIN;
ALTER TABLE likes ADD title text, ADD label text;
UPDATE likes SET title = p.title FROM posts p WHERE kind = 'post' AND p.id = ref::int;
UPDATE likes SET label = c.label FROM codes c WHERE c.code::int = level;
DELETE FROM shares WHERE kind <> 'post';
ALTER TABLE shares ALTER ref TYPE int USING ref::int, ADD title text;
UPDATE shares SET title = p.title FROM posts p WHERE p.id = shares.ref;
COMMIT;
-- [writes]
UPDATE posts SET title = 'edited' WHERE id IN (3, 4);
INSERT INTO posts VALUES (21, 'late');
INSERT INTO codes VALUES ('temporary', 'x'), ('6', 'late');
DELETE FROM codes WHERE code IN ('temporary', '2');
