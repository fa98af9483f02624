-- about: a comment asks for batches, and the clock stands still for them
-- expect: online
-- group: layout
-- copy: never
-- [setup]
CREATE TABLE p (id int, at timestamptz, seen timestamptz, PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2020-01-01') TO ('2021-01-01'); CREATE TABLE rest PARTITION OF p DEFAULT;
INSERT INTO p SELECT g, timestamptz '2020-06-01 UTC' + g * interval '7 h 0.000001 s' FROM generate_series(1, 2000) g;
-- [change]
SET DateStyle = 'SQL, DMY';
-- pgrecast: batch
DELETE FROM p WHERE id % 3 = 0 AND at < now();
-- pgrecast: batch
UPDATE p SET seen = current_timestamp;
UPDATE p SET seen = NULL WHERE seen = (SELECT min(seen) FROM p);
