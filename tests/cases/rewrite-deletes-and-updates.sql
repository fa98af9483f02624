-- about: each statement goes through a copy, with the writes made meanwhile
-- expect: transform
-- group: layout
-- flags: --rewrite
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
-- [change]
DELETE FROM e WHERE at < '2025-02-01';
-- [writes]
UPDATE e SET n = 5, at = '2025-03-03' WHERE id = 1; DELETE FROM e WHERE id = 2; INSERT INTO e (at, n) VALUES ('1999-01-01', 7);
