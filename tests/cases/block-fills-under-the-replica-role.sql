-- about: an UPDATE under session_replication_role = replica fires no ordinary trigger
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text, n int);
INSERT INTO sales (state, n) VALUES ('new', 1), ('paid', 2);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.state := ''touched''; RETURN NEW; END';
CREATE TRIGGER touch BEFORE UPDATE ON sales FOR EACH ROW EXECUTE FUNCTION touch();
-- [change]
BEGIN;
ALTER TABLE sales ADD m int;
SET LOCAL session_replication_role = replica;
UPDATE sales SET m = n * 2;
SET LOCAL session_replication_role = origin;
ALTER TABLE sales ALTER m SET NOT NULL;
COMMIT;
-- [writes]
INSERT INTO sales (state, n) VALUES ('paid', 7);
