UPDATE prices SET cents = cents + 1;
ALTER TABLE prices ALTER cents TYPE bigint USING cents * 10;
VACUUM prices;
UPDATE prices SET cents = cents + 2;
