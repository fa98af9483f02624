-- about: an inheritance tree is copied although generated columns come before the columns that they use
-- expect: transform
-- group: objects
-- [setup]
CREATE TABLE item (id int PRIMARY KEY, total int GENERATED ALWAYS AS (price * 2) STORED, price int, n int);
CREATE TABLE book (sheets int GENERATED ALWAYS AS (pages / 2) STORED, pages int) INHERITS (item);
CREATE TABLE toy (age int) INHERITS (item);
ALTER TABLE item ADD note text;
INSERT INTO item (id, price, n) VALUES (1, 10, 1);
INSERT INTO book (id, price, n, pages) VALUES (2, 20, 2, 300);
INSERT INTO toy (id, price, n, age) VALUES (3, 30, 3, 4);
-- [change]
ALTER TABLE item ALTER n TYPE bigint;
-- [writes]
UPDATE item SET price = price + 1;
UPDATE book SET pages = 100;
-- [after]
SELECT * FROM book;
