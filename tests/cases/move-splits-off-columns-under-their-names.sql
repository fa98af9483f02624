-- about: a new table with keys may have the names of the columns that its parent loses
-- expect: transform
-- group: moves
-- flags: --assume-large
-- [setup]
CREATE TABLE people (id int PRIMARY KEY, email text, is_local boolean);
INSERT INTO people SELECT g, g || '@example.com', g % 2 = 0 FROM generate_series(1, 50) g;
-- [change]
BEGIN;
CREATE TABLE accounts (person int REFERENCES people ON UPDATE CASCADE NOT NULL, email text UNIQUE, UNIQUE (person));
INSERT INTO accounts SELECT id, email FROM people WHERE is_local;
ALTER TABLE people DROP email;
COMMIT;
-- [writes]
UPDATE people SET is_local = true, email = 'new@example.com' WHERE id = 3;
