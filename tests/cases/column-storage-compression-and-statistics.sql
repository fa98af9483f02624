-- about: per-column settings are kept, except those PostgreSQL itself resets on the changed column
-- expect: transform
-- group: objects
-- [setup]
CREATE TABLE texts (id int PRIMARY KEY, a text, b text COMPRESSION pglz, c text COLLATE "C", d varchar(500) COLLATE "C");
ALTER TABLE texts ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE MAIN, ALTER c SET STORAGE PLAIN, ALTER a SET STATISTICS 500,
  ALTER c SET STATISTICS 0, ALTER b SET (n_distinct = -0.5),
  ALTER d SET STORAGE EXTERNAL, ALTER d SET COMPRESSION pglz, ALTER d SET STATISTICS 7, ALTER d SET (n_distinct = 3);
CREATE INDEX texts_len ON texts (length(c));
ALTER INDEX texts_len ALTER COLUMN 1 SET STATISTICS 250;
INSERT INTO texts SELECT g, repeat('a', 5000), repeat('b', 5000), 'c' || g, 'd' || g FROM generate_series(1, 20) g;
-- [change]
ALTER TABLE texts ALTER COLUMN d TYPE varchar(100);
-- [writes]
UPDATE texts SET a = repeat('z', 6000) WHERE id = 1;
-- [after]
SELECT attname, attstorage, attcompression, attstattarget, attcollation::regcollation,
       ARRAY(SELECT o FROM unnest(attoptions) o WHERE o NOT LIKE 'pg_attver=%')
FROM pg_attribute WHERE attrelid = 'texts'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
SELECT pg_column_compression(a), pg_column_compression(b), count(*) FROM texts GROUP BY 1, 2 ORDER BY 1, 2;
