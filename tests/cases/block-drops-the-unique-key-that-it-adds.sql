-- about: a constraint that a block only tries is not skipped
-- expect: refusal
-- group: transactions
-- flags: --assume-large
-- refusal: checks the rows as they are before
-- [setup]
CREATE TABLE items (id int PRIMARY KEY, total int CHECK (total >= 0), code text, note text);
INSERT INTO items SELECT g, g, g, nullif(g, 7) FROM generate_series(1, 30) g;
-- [change]
BEGIN;
ALTER TABLE items ADD CONSTRAINT once UNIQUE (code);
ALTER TABLE items DROP CONSTRAINT once;
ALTER TABLE items ALTER id TYPE bigint;
COMMIT;
