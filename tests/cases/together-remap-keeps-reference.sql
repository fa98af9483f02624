-- about: both ends of a key are remapped alike
-- expect: transform
-- group: objects
-- flags: --together
-- [setup]
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a_id int REFERENCES a);
INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1);
-- [change]
ALTER TABLE a ALTER id TYPE bigint USING id + 10;
ALTER TABLE b ALTER a_id TYPE bigint USING a_id + 10;
-- [plain]
ALTER TABLE b DROP CONSTRAINT b_a_id_fkey;
ALTER TABLE a ALTER id TYPE bigint USING id + 10;
ALTER TABLE b ALTER a_id TYPE bigint USING a_id + 10, ADD FOREIGN KEY (a_id) REFERENCES a;
-- [writes]
INSERT INTO a VALUES (3); INSERT INTO b VALUES (3); DELETE FROM a WHERE id = 2;
