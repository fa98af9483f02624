-- about: rows are followed by their places, under the mirror too
-- expect: transform
-- group: layout
-- command: partition t --list region
-- writes: cutover
-- [setup]
CREATE TABLE t (region text, n int); INSERT INTO t SELECT (ARRAY['eu', 'U.S.', 'it''s', NULL])[g % 4 + 1], g FROM generate_series(1, 100) g;
-- [writes]
UPDATE t SET region = 'eu' WHERE n < 9; DELETE FROM t WHERE n > 90;
