-- What `pgrecast widen shop.orders.id --rebuild-views` replaces.
SET search_path = shop;
BEGIN;
DROP VIEW open_orders CASCADE;
DROP POLICY visible ON orders;
ALTER TABLE orders ALTER id TYPE bigint, ALTER replaces_id TYPE bigint;
ALTER TABLE items ALTER order_id TYPE bigint;
ALTER TABLE returns ALTER order_id TYPE bigint;
ALTER SEQUENCE orders_id_seq AS bigint;
CREATE POLICY visible ON orders TO app_writer USING (id > 0);
CREATE VIEW open_orders WITH (security_barrier) AS SELECT id, total FROM orders WHERE total >= 0 WITH CHECK OPTION;
CREATE VIEW open_lines AS SELECT o.id, i.line FROM open_orders o JOIN items i ON i.order_id = o.id;
CREATE MATERIALIZED VIEW order_sizes AS SELECT id, count(*) AS lines FROM open_lines GROUP BY id;
CREATE UNIQUE INDEX ON order_sizes (id);
CREATE TRIGGER ignore INSTEAD OF INSERT ON open_lines FOR EACH ROW EXECUTE FUNCTION touch();
CREATE RULE keep AS ON DELETE TO open_lines DO INSTEAD NOTHING;
COMMENT ON COLUMN open_orders.id IS 'the key';
GRANT SELECT ON open_lines, order_sizes TO app_reader;
COMMIT;
