-- about: a key and its references change to a type that the old one cannot be compared with
-- expect: transform
-- group: objects
-- flags: --together
-- [setup]
CREATE TABLE users (id text PRIMARY KEY, boss text REFERENCES users);
CREATE TABLE posts (n int PRIMARY KEY, author text NOT NULL REFERENCES users ON DELETE CASCADE);
COMMENT ON CONSTRAINT posts_author_fkey ON posts IS 'kept';
INSERT INTO users SELECT md5(g::text), md5('1') FROM generate_series(1, 50) g;
INSERT INTO posts SELECT g, md5((1 + g % 50)::text) FROM generate_series(1, 200) g;
-- [change]
ALTER TABLE users ALTER id TYPE uuid USING id::uuid, ALTER boss TYPE uuid USING boss::uuid;
ALTER TABLE posts ALTER author TYPE uuid USING author::uuid;
-- [plain]
ALTER TABLE posts DROP CONSTRAINT posts_author_fkey;
ALTER TABLE users ALTER id TYPE uuid USING id::uuid, ALTER boss TYPE uuid USING boss::uuid;
ALTER TABLE posts ALTER author TYPE uuid USING author::uuid, ADD FOREIGN KEY (author) REFERENCES users ON DELETE CASCADE;
COMMENT ON CONSTRAINT posts_author_fkey ON posts IS 'kept';
-- [writes]
DELETE FROM users WHERE id = md5('7');
INSERT INTO users VALUES (md5('new')); INSERT INTO posts VALUES (999, md5('new'));
