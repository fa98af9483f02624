-- about: no bound lies outside the type
-- expect: transform
-- group: layout
-- command: partition t --range d --every 500
-- [setup]
CREATE TABLE t (d numeric(5,2)); INSERT INTO t VALUES (-999.5), (10), (750), (NULL), ('NaN');
-- [writes]
INSERT INTO t VALUES (999.99);
