-- about: a key that cannot survive is named
-- expect: refusal
-- group: layout
-- command: partition e --range at --every month --extend-key
-- refusal: foreign key c_e_id_fkey of public.c
-- [setup]
CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
INSERT INTO e (at, n) SELECT date '2025-01-01' + g % 90, g * 7919 % 1000 FROM generate_series(1, 1000) g;
CREATE TABLE c (e_id int REFERENCES e);
