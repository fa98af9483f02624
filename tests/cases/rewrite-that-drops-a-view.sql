-- about: a rewrite whose CASCADE reaches other objects is refused by name
-- expect: refusal
-- group: objects
-- refusal: view public.v depends on something that the statement drops
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, gone int, n int); CREATE VIEW v AS SELECT gone FROM t; CREATE VIEW w AS TABLE v;
-- [change]
ALTER TABLE t ALTER n TYPE bigint, DROP gone CASCADE;
