-- about: the refusal says what would be lost
-- expect: refusal
-- group: layout
-- command: partition e --range at --every month
-- refusal: two rows could have the same (id) if they differ in at
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
