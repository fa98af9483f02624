-- about: the rows come in the order of the index, which gets the mark
-- expect: transform
-- group: layout
-- whole: refusable
-- [setup]
CREATE TABLE t (name text, n int); INSERT INTO t SELECT CASE WHEN g % 50 > 0 THEN md5((g % 300)::text) END, g FROM generate_series(1, 20000) g;
CREATE INDEX by_name ON t (upper(name) COLLATE "C" DESC NULLS LAST, n); CREATE INDEX by_n ON t (n); ALTER TABLE t CLUSTER ON by_n;
-- [change]
CLUSTER t USING by_name;
-- [after]
SELECT md5(string_agg(n::text, ',' ORDER BY ctid)) FROM t WHERE name IS NOT NULL;
