-- about: batches fire triggers and foreign keys as the one statement does
-- expect: online
-- group: layout
-- flags: --batch
-- copy: never
-- [setup]
CREATE TABLE t (a text, b int, code int UNIQUE, n int, PRIMARY KEY (a, b)); CREATE TABLE rate (a text PRIMARY KEY, factor int);
CREATE TABLE child (code int REFERENCES t (code) ON UPDATE CASCADE); CREATE TABLE audit (b int, n int);
INSERT INTO t SELECT 'k''' || g % 7, g, g, g FROM generate_series(1, 2000) g; INSERT INTO child SELECT code FROM t WHERE b % 9 = 0;
INSERT INTO rate SELECT DISTINCT a, b % 7 FROM t;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.b, NEW.n); RETURN NULL; END';
CREATE TRIGGER note AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note();
-- [change]
UPDATE t x SET n = n * factor, code = -code FROM rate r WHERE r.a = x.a AND b % 2 = 0 OR r.a = x.a AND b < 10 -- The last too.
;
