-- about: a routine that archives rows must see them before the DELETE that follows it
-- expect: refusal
-- refusal: archive_paid
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text);
INSERT INTO sales (state) VALUES ('new'), ('paid');
CREATE TABLE attic (LIKE sales);
CREATE PROCEDURE archive_paid() LANGUAGE sql AS $$ INSERT INTO attic SELECT * FROM sales WHERE state = 'paid' $$;
-- [change]
BEGIN;
CALL archive_paid();
DELETE FROM sales WHERE state = 'paid';
ALTER TABLE sales ADD CHECK (state = 'new');
COMMIT;
