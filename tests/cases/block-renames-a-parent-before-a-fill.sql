-- about: a write that sets off no action may wait for the swap
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO teams VALUES (1), (2);
INSERT INTO people VALUES (1, 1), (2, 2);
-- [change]
BEGIN;
UPDATE teams SET name = 'second' WHERE id = 2;
ALTER TABLE people ADD owner int;
UPDATE people SET owner = coalesce(team, 0);
COMMIT;
-- [writes]
INSERT INTO people VALUES (3, NULL);
