-- about: the marked index is used, and no write is lost
-- expect: transform
-- group: layout
-- whole: refusable
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
CREATE INDEX by_n ON e (n); ALTER TABLE e CLUSTER ON by_n;
-- [change]
CLUSTER e;
-- [writes]
UPDATE e SET n = 5, at = '2025-03-03' WHERE id = 1; DELETE FROM e WHERE id = 2; INSERT INTO e (at, n) VALUES ('1999-01-01', 7);
