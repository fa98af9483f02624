-- Fills the five tables. The setting `shop.orders` gives the number of orders.
INSERT INTO shop_customer (name) SELECT md5(n::text) FROM generate_series(1, current_setting('shop.orders')::int / 10) n;
INSERT INTO shop_product (name) SELECT md5(n::text) FROM generate_series(1, current_setting('shop.orders')::int / 10) n;
INSERT INTO shop_order (total, customer_id) SELECT 1, 1 + n / 10 FROM generate_series(0, current_setting('shop.orders')::int - 1) n;
INSERT INTO shop_payment (amount, order_id) SELECT total, id FROM shop_order;
INSERT INTO shop_line (quantity, order_id, product_id) SELECT total, id, customer_id FROM shop_order;
