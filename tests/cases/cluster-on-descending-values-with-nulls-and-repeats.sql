-- about: every row falls into exactly one range of the index's first column, whatever its direction, NULLs and repeats
-- expect: transform
-- group: layout
-- writes: before
-- whole: refusable
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, word text, n int);
INSERT INTO t SELECT g, CASE WHEN g % 3 = 0 THEN 'often' WHEN g % 7 <> 0 THEN md5(g::text) END, g * 7919 % 30011
FROM generate_series(1, 30000) g;
CREATE INDEX by_word ON t (word COLLATE "C" DESC, n);
-- [change]
CLUSTER t USING by_word;
-- [after]
SELECT avg((follows_well IS NOT FALSE)::int) > 0.98
FROM (SELECT word COLLATE "C" <= lag(word) OVER (ORDER BY ctid) FROM t) pairs (follows_well);
SELECT word IS NULL FROM t ORDER BY ctid LIMIT 1;
