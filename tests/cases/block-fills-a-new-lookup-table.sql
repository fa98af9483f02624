-- about: a new table has its first rows when the copy's foreign key needs them
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams);
INSERT INTO teams VALUES (1), (2);
INSERT INTO people VALUES (1, 1), (2, 2);
-- [change]
BEGIN;
CREATE TABLE roles (id serial PRIMARY KEY, name text NOT NULL);
INSERT INTO roles (name) VALUES ('member'), ('lead');
ALTER TABLE people ADD role int;
UPDATE people SET role = 1 + id % 2;
ALTER TABLE people ALTER role SET NOT NULL, ADD FOREIGN KEY (role) REFERENCES roles;
COMMIT;
-- [writes]
INSERT INTO people VALUES (3, NULL);
