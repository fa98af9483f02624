-- about: a copy whose rows a publication of all tables would not let us delete is refused before it starts
-- expect: refusal
-- refusal: publish_generated_columns
-- group: objects
-- since: 18
-- flags: --allow-publish-all
-- [setup]
CREATE TABLE ledger (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO ledger SELECT g, g FROM generate_series(1, 50) g;
CREATE PUBLICATION whole_database FOR ALL TABLES;
-- [change]
ALTER TABLE ledger ALTER COLUMN n TYPE bigint;
-- [writes]
DELETE FROM ledger WHERE id = 6;
