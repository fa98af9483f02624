-- about: a row that the copy's foreign key needs cannot wait for the swap
-- expect: refusal
-- group: transactions
-- flags: --assume-large
-- refusal: through a foreign key, a trigger or a rule
-- [setup]
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams);
INSERT INTO teams VALUES (1), (2);
INSERT INTO people VALUES (1, 1), (2, 2);
-- [change]
BEGIN;
INSERT INTO teams VALUES (3);
ALTER TABLE people ADD owner int;
UPDATE people SET team = 3;
COMMIT;
