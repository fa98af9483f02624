-- about: a copy fires no trigger
-- expect: refusal
-- group: layout
-- flags: --rewrite
-- refusal: trigger quiet
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
CREATE TRIGGER quiet BEFORE UPDATE ON e FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
-- [change]
UPDATE e SET n = 0;
