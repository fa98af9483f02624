-- about: an enum inside a domain inside an array is relabelled, and a cast is made, while the rows are being copied
-- expect: transform
-- group: borders
-- [setup]
CREATE TYPE mood AS ENUM ('ok', 'sad');
CREATE DOMAIN known_mood AS mood;
CREATE TYPE pair AS (a int, b int);
CREATE FUNCTION dashed(p pair) RETURNS text LANGUAGE sql RETURN p.a || '-' || p.b;
CREATE TABLE t (id int PRIMARY KEY, moods known_mood[], p pair);
INSERT INTO t VALUES (1, '{ok,sad}', (1, 2));
-- [change]
ALTER TABLE t ALTER moods TYPE jsonb USING to_jsonb(moods), ALTER p TYPE text;
-- [writes]
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
CREATE CAST (pair AS text) WITH FUNCTION dashed AS ASSIGNMENT;
INSERT INTO t VALUES (2, '{blue}', (3, 4));
