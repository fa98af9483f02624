//! The changes that the soak makes, one after another.
//!
//! Most add one to the column `tally` of the rows that no writer touches, so one that is lost or made twice shows.

const COUNT: &str = "UPDATE orders SET tally = tally + 1 WHERE tally IS NOT NULL";
const RETYPE: &str = "ALTER TABLE orders ALTER tally TYPE bigint USING tally + 1";
const PACE: [&str; 6] = ["--lease-ttl", "1s", "--max-rate", "50000", "--chunk-time", "20ms"];
const BLOCK: &str = "BEGIN; ALTER TABLE orders ADD extra int; UPDATE orders SET tally = tally + 1, extra = 1; CREATE TABLE done (); COMMIT";

/// The writers keep each row of `control` equal to its order, so a stale lookup counts none.
const LOOKUP: &str = "BEGIN; ALTER TABLE orders ADD extra int;
    UPDATE orders SET tally = tally + (SELECT count(*) FROM control c WHERE c.id = orders.id AND c.total = orders.total); COMMIT";
const SPLIT: &str = "BEGIN; ALTER TABLE orders ADD extra int;
    CREATE TABLE done (id bigint PRIMARY KEY, tally bigint); INSERT INTO done SELECT id, tally FROM orders; COMMIT";

pub struct Kind {
    pub name: &'static str,
    arguments: &'static [&'static str],
    /// What it adds to each tally.
    pub adds: i32,
    /// Fails unless it has taken effect, and leaves the table ready for the next.
    pub then: &'static str,
}

pub const KINDS: [Kind; 14] = [
    Kind { name: "transform", arguments: &["apply", RETYPE], adds: 1, then: "" },
    Kind {
        name: "transform of the key",
        arguments: &[
            "apply",
            "ALTER TABLE orders ALTER id TYPE bigint USING id + 0, ALTER tally TYPE int USING tally + 1",
        ],
        adds: 1,
        then: "",
    },
    Kind {
        name: "transaction",
        arguments: &["apply", "--assume-large", BLOCK],
        adds: 1,
        then: "ALTER TABLE orders DROP extra; DROP TABLE done",
    },
    Kind {
        name: "lookup",
        arguments: &["apply", "--assume-large", LOOKUP],
        adds: 1,
        then: "ALTER TABLE orders DROP extra",
    },
    Kind {
        name: "split",
        arguments: &["apply", "--assume-large", SPLIT],
        adds: 0,
        then: "SELECT 1 / (count(done.tally) = 5000)::int FROM done JOIN orders USING (id, tally);
               DROP TABLE done; ALTER TABLE orders DROP extra",
    },
    Kind { name: "rewrite", arguments: &["apply", "--rewrite", "--assume-large", COUNT], adds: 1, then: "" },
    Kind { name: "batch", arguments: &["apply", "--batch", COUNT], adds: 1, then: "" },
    Kind {
        name: "cluster",
        arguments: &["apply", "CLUSTER orders USING orders_customer_id_idx"],
        adds: 0,
        then: "ALTER TABLE orders SET WITHOUT CLUSTER",
    },
    Kind {
        name: "index",
        arguments: &["apply", "ALTER TABLE orders ADD CONSTRAINT extra UNIQUE (id, total)"],
        adds: 0,
        then: "ALTER TABLE orders DROP CONSTRAINT extra",
    },
    Kind {
        name: "constraint",
        arguments: &["apply", "ALTER TABLE orders ADD CONSTRAINT extra CHECK (total >= 0), ALTER status SET NOT NULL"],
        adds: 0,
        then: "ALTER TABLE orders DROP CONSTRAINT extra, ALTER status DROP NOT NULL",
    },
    Kind {
        name: "kept transform",
        arguments: &["apply", RETYPE, "--keep-old", "1h", "--down", "tally=tally - 1"],
        adds: 1,
        then: "",
    },
    Kind { name: "revert", arguments: &["revert", "orders"], adds: -1, then: "" },
    Kind {
        name: "partition",
        arguments: &["partition", "orders", "--hash", "id", "--partitions", "2", "--keep-old", "1h"],
        adds: 0,
        then: "SELECT 1 / count(*) FROM pg_partitioned_table",
    },
    Kind {
        name: "revert of the partitions",
        arguments: &["revert", "orders"],
        adds: 0,
        then: "SELECT 1 / (1 - count(*)) FROM pg_partitioned_table",
    },
];

impl Kind {
    pub fn command<'a>(&self, key: &'a str) -> Vec<&'a str> {
        match self.arguments[0] {
            "apply" => [self.arguments, &PACE, &["--key", key]].concat(),
            "partition" => [self.arguments, &PACE].concat(),
            _ => self.arguments.to_vec(),
        }
    }

    /// A revert that has completed cannot be asked for again.
    pub fn is_revert(&self) -> bool {
        self.arguments[0] == "revert"
    }

    pub fn keeps_old(&self) -> bool {
        self.arguments.contains(&"--keep-old")
    }
}
