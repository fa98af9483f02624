-- A key with everything on it that makes widening hard.
CREATE SCHEMA shop AUTHORIZATION app_owner;
SET ROLE app_owner;
SET search_path = shop;
CREATE TABLE orders (id serial PRIMARY KEY, replaces_id int REFERENCES orders, total numeric NOT NULL, touched timestamptz);
CREATE TABLE items (order_id int REFERENCES orders ON DELETE CASCADE, line int, quantity int, PRIMARY KEY (order_id, line));
CREATE TABLE returns (number serial PRIMARY KEY, order_id int, line int, FOREIGN KEY (order_id, line) REFERENCES items);
INSERT INTO orders (total) SELECT generate_series(1, 1000);
INSERT INTO items SELECT id, line, 1 FROM orders, generate_series(1, 2) line;
INSERT INTO returns (order_id, line) SELECT generate_series(1, 100), 1;

CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.touched := now(); RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
GRANT SELECT, INSERT ON orders, items TO app_writer;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON orders TO app_writer USING (id > 0);
CREATE PUBLICATION feed FOR TABLE orders, items;

CREATE VIEW open_orders WITH (security_barrier) AS SELECT id, total FROM orders WHERE total >= 0 WITH CHECK OPTION;
CREATE VIEW open_lines AS SELECT o.id, i.line FROM open_orders o JOIN items i ON i.order_id = o.id;
CREATE MATERIALIZED VIEW order_sizes AS SELECT id, count(*) AS lines FROM open_lines GROUP BY id;
CREATE UNIQUE INDEX ON order_sizes (id);
CREATE TRIGGER ignore INSTEAD OF INSERT ON open_lines FOR EACH ROW EXECUTE FUNCTION touch();
CREATE RULE keep AS ON DELETE TO open_lines DO INSTEAD NOTHING;
COMMENT ON COLUMN open_orders.id IS 'the key';
GRANT SELECT ON open_lines, order_sizes TO app_reader;
