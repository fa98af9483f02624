-- about: VACUUM FULL keeps everything
-- expect: transform
-- group: rows
-- writes: before
-- [setup]
CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (a_id int REFERENCES a, note text);
INSERT INTO a SELECT generate_series(1, 100); INSERT INTO b SELECT id, 'x' FROM a; DELETE FROM b WHERE a_id > 10;
-- [change]
VACUUM (FULL, ANALYZE) a, b;
