-- about: expressions whose text would change when it is parsed again are carried over as they are
-- expect: transform
-- group: objects
-- [setup]
CREATE TABLE t (
    id int PRIMARY KEY,
    n int DEFAULT 1 CHECK (n IN (1, 2, -3)) CHECK (n NOT IN (7, 8) AND n BETWEEN -5 AND 5),
    s varchar(9) DEFAULT 'a' CHECK (s IN ('a', 'b')) CHECK (coalesce(s, 'a') <> ''),
    r real DEFAULT 1.5 CHECK (r IN (1.5, 2)) CHECK (CASE r WHEN 2 THEN true ELSE r > 0 END),
    a varchar(5), b varchar(5), CHECK ('x' <> ALL (ARRAY[a, b])),
    tags int[] DEFAULT ARRAY[1, 2] CHECK (tags <> ARRAY[0]::int[]::bigint[]::int[]),
    is_known bool GENERATED ALWAYS AS (a IN ('p', 'q')) STORED
);
CREATE INDEX ON t (id) WHERE n IN (1, 2);
CREATE INDEX ON t ((n IN (1, 2)), (s IN ('a', 'b')));
CREATE STATISTICS facts ON (n IN (1, 2)), id FROM t;
ALTER TABLE t ALTER n TYPE numeric, ALTER s TYPE text, ALTER r TYPE double precision;
CREATE POLICY few ON t USING (n = ANY (ARRAY[1, 2]::int[]::numeric[]) AND a IN ('p', 'q'));
CREATE VIEW v AS SELECT * FROM (SELECT n, 'a' AS kind, 1.5 FROM t UNION ALL SELECT n, 'b', NULL FROM t) both_kinds
    WHERE n = ANY (ARRAY[1, 2]::int[]::numeric[]) AND EXISTS (SELECT 'x' FROM t) AND kind IN (SELECT DISTINCT 'a');
INSERT INTO t (id, a) VALUES (1, 'p');
-- [change]
ALTER TABLE t ALTER id TYPE bigint;
-- [after]
INSERT INTO t (id, n) VALUES (2, 4);
TABLE v;
