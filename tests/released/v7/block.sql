BEGIN;
CREATE TYPE size AS ENUM ('small', 'large');
ALTER TABLE orders ADD size size;
UPDATE orders SET total = total * 100, size = CASE WHEN total > 3 THEN 'large' ELSE 'small' END::size;
INSERT INTO units VALUES ('cents');
COMMIT;
