-- about: a routine does not use a table named language, and a new table that refers to another holds none of its rows back
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE language (id int PRIMARY KEY);
CREATE TABLE posts (id int PRIMARY KEY, is_draft boolean);
INSERT INTO posts SELECT g, g % 2 = 0 FROM generate_series(1, 50) g;
-- [change]
BEGIN;
CREATE FUNCTION state_of(is_draft boolean) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1::int';
CREATE TABLE states (id int PRIMARY KEY);
CREATE TABLE transitions (target int REFERENCES states);
INSERT INTO states VALUES (0), (1);
ALTER TABLE posts ALTER is_draft TYPE int USING state_of(is_draft);
ALTER TABLE posts ADD FOREIGN KEY (is_draft) REFERENCES states;
COMMIT;
-- [writes]
UPDATE posts SET is_draft = true WHERE id = 3;
