-- about: constant fills keep their exact values
-- expect: transform
-- group: rows
-- [setup]
CREATE TYPE pair AS (a int, b text); CREATE DOMAIN label AS text DEFAULT 'it''s' NOT NULL;
CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
-- [change]
ALTER TABLE t ALTER id TYPE bigint, ADD a bool DEFAULT true, ADD b float8 DEFAULT 0.1::float8 + 0.2, ADD c interval DEFAULT '-1 day 2 hours',
  ADD d pair DEFAULT ROW(NULL, NULL), ADD e label, ADD f char(4) DEFAULT 'a', ADD g bytea DEFAULT '\x00ff', ADD h int[] DEFAULT '[2:3]={1,NULL}',
  ADD i inet DEFAULT '10.0.0.1', ADD j int DEFAULT 1.6, ADD k bit(3) DEFAULT B'101', ADD l int DEFAULT NULL;
-- [writes]
INSERT INTO t VALUES (2);
