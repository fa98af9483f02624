-- about: an UPDATE whose trigger has effects cannot be folded into a copy without them
-- expect: refusal
-- group: transactions
-- flags: --assume-large
-- refusal: trigger
-- [setup]
CREATE TABLE notes (id int PRIMARY KEY, body text, revisions int NOT NULL DEFAULT 0);
INSERT INTO notes SELECT g, ' n' || g FROM generate_series(1, 100) g;
CREATE TABLE revised (id int);
CREATE FUNCTION count_revision() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO revised VALUES (OLD.id); RETURN NEW; END $$;
CREATE TRIGGER count_revision BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION count_revision();
-- [change]
BEGIN;
ALTER TABLE notes ALTER COLUMN id TYPE bigint;
UPDATE notes SET body = trim(body);
COMMIT;
-- [writes]
INSERT INTO notes VALUES (101, ' late');
