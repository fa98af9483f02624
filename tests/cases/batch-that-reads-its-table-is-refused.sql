-- about: a later batch would see what earlier ones have done
-- expect: refusal
-- group: layout
-- flags: --batch
-- refusal: reads other rows of public.t
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, n int, parent int); INSERT INTO t SELECT g, g, NULL FROM generate_series(1, 300) g;
CREATE VIEW mean AS SELECT avg(n) FROM t;
-- [change]
DELETE FROM t WHERE n < (TABLE mean);
