-- about: a check is validated again without a copy
-- expect: online
-- group: recipes
-- copy: never
-- [setup]
CREATE TABLE t (id int PRIMARY KEY, code varchar(5) CHECK (code <> '')); COMMENT ON CONSTRAINT t_code_check ON t IS 'kept'; INSERT INTO t VALUES (1, 'a');
-- [change]
ALTER TABLE t ALTER code TYPE varchar(50);
