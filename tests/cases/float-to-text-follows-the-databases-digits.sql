-- about: a float becomes text with the digits that the database asks for, not those of the driver
-- expect: transform
-- group: borders
-- [setup]
DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET extra_float_digits = -2', current_database()); END $$;
CREATE TABLE samples (id int PRIMARY KEY, wide float8, narrow real);
INSERT INTO samples SELECT g, sqrt(g::float8), 1.0 / (g + 6) FROM generate_series(1, 20) g;
-- [change]
ALTER TABLE samples ALTER wide TYPE text, ALTER narrow TYPE varchar(20);
-- [writes]
INSERT INTO samples VALUES (21, pi(), 2.0 / 3);
UPDATE samples SET wide = wide / 7 WHERE id = 2;
