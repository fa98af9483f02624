-- about: a temporal foreign key that the change could break is refused
-- expect: refusal
-- group: objects
-- since: 18
-- refusal: has a PERIOD
-- [setup]
CREATE TABLE rooms (id int4range, open int4range, PRIMARY KEY (id, open WITHOUT OVERLAPS));
CREATE TABLE stays (room int4range, during int4range, FOREIGN KEY (room, PERIOD during) REFERENCES rooms (id, PERIOD open));
INSERT INTO rooms VALUES ('[1,2)', '[1,10)');
INSERT INTO stays SELECT '[1,2)', '[2,5)' FROM generate_series(1, 25000);
-- [change]
ALTER TABLE stays ALTER during TYPE int4range USING during + '[5,20)';
