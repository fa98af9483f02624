-- about: schemas whose names need no quotes, but get them from the server
-- expect: transform
-- group: objects
-- [setup]
CREATE SCHEMA café; CREATE SCHEMA time; CREATE SCHEMA json; CREATE SCHEMA a$b;
CREATE TABLE café.t (id serial PRIMARY KEY, n int CHECK (n > 0));
CREATE TABLE time.child (t_id int REFERENCES café.t);
CREATE VIEW json.v AS SELECT id FROM café.t;
CREATE VIEW a$b.v AS SELECT id FROM café.t;
INSERT INTO café.t (n) SELECT generate_series(1, 20);
-- [change]
ALTER TABLE café.t ALTER n TYPE bigint;
-- [writes]
INSERT INTO time.child VALUES (1);
