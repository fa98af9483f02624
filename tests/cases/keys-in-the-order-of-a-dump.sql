-- about: a dump adds a partitioned table's key to the parent alone, then to each partition, and attaches them
-- expect: online
-- group: recipes
-- From PostgreSQL 18 on, a block copies the table, since the recipe would leave another mark on the partition's NOT NULL.
-- copy: never before 18
-- [setup]
CREATE TABLE t (id int NOT NULL) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1);
-- [change]
ALTER TABLE ONLY t ADD CONSTRAINT t_pkey PRIMARY KEY (id);
ALTER TABLE ONLY t1 ADD CONSTRAINT t1_pkey PRIMARY KEY (id);
ALTER INDEX t_pkey ATTACH PARTITION t1_pkey;
