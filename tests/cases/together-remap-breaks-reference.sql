-- about: keys that no longer match fail before the swap
-- expect: error
-- group: objects
-- flags: --together
-- [setup]
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a_id int REFERENCES a);
INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1);
-- [change]
ALTER TABLE a ALTER id TYPE bigint USING id + 10;
ALTER TABLE b ALTER a_id TYPE bigint USING a_id + 20;
