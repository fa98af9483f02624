-- about: a trigger's write cannot follow the copy that should see it
-- expect: refusal
-- group: transactions
-- flags: --assume-large
-- refusal: through a foreign key, a trigger or a rule
-- [setup]
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams);
INSERT INTO teams VALUES (1), (2);
INSERT INTO people VALUES (1, 1), (2, 2);
CREATE FUNCTION disband() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE people SET team = NULL; RETURN NULL; END';
CREATE TRIGGER disband AFTER INSERT ON teams EXECUTE FUNCTION disband();
-- [change]
BEGIN;
INSERT INTO teams VALUES (3);
ALTER TABLE people ADD owner int;
UPDATE people SET owner = coalesce(team, 0);
COMMIT;
