-- about: a cascading update cannot follow the copy that should see it
-- expect: refusal
-- group: transactions
-- flags: --assume-large
-- refusal: through a foreign key, a trigger or a rule
-- [setup]
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams ON UPDATE CASCADE);
INSERT INTO teams VALUES (1), (2);
INSERT INTO people VALUES (1, 1), (2, 2);
-- [change]
BEGIN;
UPDATE teams SET id = 9 WHERE id = 2;
ALTER TABLE people ADD owner int;
UPDATE people SET owner = coalesce(team, 0);
COMMIT;
