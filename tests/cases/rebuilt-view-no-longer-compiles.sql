-- about: a view that cannot be made again stops the change before any copying
-- expect: error
-- group: objects
-- flags: --rebuild-views
-- [setup]
CREATE TABLE t (n int); CREATE VIEW v AS SELECT n + 1 AS next FROM t;
-- [change]
ALTER TABLE t ALTER n TYPE text;
-- [plain]
BEGIN; DROP VIEW v; ALTER TABLE t ALTER n TYPE text; CREATE VIEW v AS SELECT n + 1 AS next FROM t; COMMIT;
