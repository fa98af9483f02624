-- Hands the table events, which `pgrecast partition --every week` has partitioned, over to pg_partman 4.
-- Ranges of numbers need no renaming. For another unit of time, put in its interval and its pattern:
--
--   --every  interval   pattern
--   day      daily      YYYY_MM_DD
--   week     weekly     IYYY"w"IW
--   month    monthly    YYYY_MM
--   quarter  quarterly  YYYY"q"Q
--   year     yearly     YYYY
BEGIN;
SET LOCAL lock_timeout = '200ms';
ALTER TABLE events DETACH PARTITION events_default;
ALTER TABLE events_default RENAME TO events_rest;
DO $$
DECLARE part regclass;
BEGIN
    FOR part IN SELECT inhrelid FROM pg_inherits WHERE inhparent = 'events'::regclass LOOP
        EXECUTE format('ALTER TABLE %s RENAME TO %I', part, 'events_p' || to_char(right(part::text, 8)::date, 'IYYY"w"IW'));
    END LOOP;
END $$;
SELECT partman.create_parent('public.events', 'at', 'native', 'weekly');
INSERT INTO events_default SELECT * FROM events_rest;
DROP TABLE events_rest;
COMMIT;
