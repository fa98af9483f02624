-- validate
ALTER TABLE public.items VALIDATE CONSTRAINT items_order_id_fkey;
-- drop the old tables
DROP TABLE IF EXISTS "recast_000000000000_old_0"."orders";
DROP SCHEMA IF EXISTS "recast_000000000000_old_0";
