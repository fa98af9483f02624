-- What Django 5.2's sqlmigrate prints when DEFAULT_AUTO_FIELD becomes BigAutoField.
BEGIN;
--
-- Alter field id on customer
--
SET CONSTRAINTS "shop_order_customer_id_f638df20_fk_shop_customer_id" IMMEDIATE; ALTER TABLE "shop_order" DROP CONSTRAINT "shop_order_customer_id_f638df20_fk_shop_customer_id";
ALTER TABLE "shop_customer" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
ALTER SEQUENCE IF EXISTS "shop_customer_id_seq" AS bigint;
ALTER TABLE "shop_order" ALTER COLUMN "customer_id" TYPE bigint USING "customer_id"::bigint;
ALTER TABLE "shop_order" ADD CONSTRAINT "shop_order_customer_id_f638df20_fk" FOREIGN KEY ("customer_id") REFERENCES "shop_customer" ("id") DEFERRABLE INITIALLY DEFERRED;
--
-- Alter field id on line
--
ALTER TABLE "shop_line" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
ALTER SEQUENCE IF EXISTS "shop_line_id_seq" AS bigint;
--
-- Alter field id on order
--
SET CONSTRAINTS "shop_line_order_id_6871eda7_fk_shop_order_id" IMMEDIATE; ALTER TABLE "shop_line" DROP CONSTRAINT "shop_line_order_id_6871eda7_fk_shop_order_id";
SET CONSTRAINTS "shop_payment_order_id_20828773_fk_shop_order_id" IMMEDIATE; ALTER TABLE "shop_payment" DROP CONSTRAINT "shop_payment_order_id_20828773_fk_shop_order_id";
ALTER TABLE "shop_order" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
ALTER SEQUENCE IF EXISTS "shop_order_id_seq" AS bigint;
ALTER TABLE "shop_line" ALTER COLUMN "order_id" TYPE bigint USING "order_id"::bigint;
ALTER TABLE "shop_payment" ALTER COLUMN "order_id" TYPE bigint USING "order_id"::bigint;
ALTER TABLE "shop_line" ADD CONSTRAINT "shop_line_order_id_6871eda7_fk" FOREIGN KEY ("order_id") REFERENCES "shop_order" ("id") DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE "shop_payment" ADD CONSTRAINT "shop_payment_order_id_20828773_fk" FOREIGN KEY ("order_id") REFERENCES "shop_order" ("id") DEFERRABLE INITIALLY DEFERRED;
--
-- Alter field id on payment
--
ALTER TABLE "shop_payment" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
ALTER SEQUENCE IF EXISTS "shop_payment_id_seq" AS bigint;
--
-- Alter field id on product
--
SET CONSTRAINTS "shop_line_product_id_262622cf_fk_shop_product_id" IMMEDIATE; ALTER TABLE "shop_line" DROP CONSTRAINT "shop_line_product_id_262622cf_fk_shop_product_id";
ALTER TABLE "shop_product" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
ALTER SEQUENCE IF EXISTS "shop_product_id_seq" AS bigint;
ALTER TABLE "shop_line" ALTER COLUMN "product_id" TYPE bigint USING "product_id"::bigint;
ALTER TABLE "shop_line" ADD CONSTRAINT "shop_line_product_id_262622cf_fk" FOREIGN KEY ("product_id") REFERENCES "shop_product" ("id") DEFERRABLE INITIALLY DEFERRED;
COMMIT;
