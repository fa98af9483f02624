-- about: a deleted row that another table refers to fails the change
-- expect: error
-- group: layout
-- flags: --rewrite
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
CREATE TABLE c (e_id int REFERENCES e); INSERT INTO c VALUES (3);
-- [change]
DELETE FROM e WHERE id < 10;
