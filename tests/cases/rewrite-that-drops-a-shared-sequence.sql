-- about: a rewrite that would drop a sequence from under another table is refused by name
-- expect: refusal
-- group: objects
-- refusal: default value for column id of table public.other depends on something that the statement drops
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, gone serial, n int); CREATE TABLE other (id int DEFAULT nextval('t_gone_seq'));
-- [change]
ALTER TABLE t ALTER n TYPE bigint, DROP gone CASCADE;
