//! Sends a case's change as a block, as a migration file or through SQL. Its writes have already run.

use serde_json::{Map, Value};

use super::case::{Case, Expectation};
use super::drive::strictly;
use super::failure::{Failure, Fault};
use super::route::inside_of_block;
use crate::support::{Db, Ended, Process, folder, path};

pub struct Sender<'a> {
    pub case: &'a Case,
    /// Whether PostgreSQL allows the change inside a transaction block.
    pub is_transactional: bool,
}

impl Sender<'_> {
    fn spawn(&self, db: &Db, arguments: &[&str]) -> Process {
        Process::spawn(&db.url_as(self.case.role()), arguments, &[])
    }

    /// The case's tables are small, and a transaction on small tables would run as written.
    fn flags_of_a_transaction(&self) -> Vec<&str> {
        self.case.flags().into_iter().filter(|flag| *flag != "--assume-large").chain(["--assume-large"]).collect()
    }

    fn flags_of_the_catalog(&self) -> Vec<&str> {
        self.case.flags().into_iter().filter(|flag| *flag == "--allow-publish-all").collect()
    }

    pub async fn install(&self, db: &Db) -> Ended {
        self.spawn(db, &[vec!["install"], self.flags_of_the_catalog()].concat()).wait().await
    }

    /// `verb` is `plan` or `apply`. The query keeps a block of one statement from passing for that statement.
    pub async fn as_block(&self, db: &Db, verb: &str) -> Ended {
        let block = format!("BEGIN;{};\nSELECT 1;\nCOMMIT;", self.case.sql("change"));
        let arguments = [vec![verb, "--json", "--file", "-"], self.flags_of_a_transaction()].concat();
        self.spawn(db, &arguments).feed(block.as_bytes()).await
    }

    pub async fn migrate(&self, db: &Db, more_flags: &[&str]) -> Ended {
        let (change, role) = (self.case.sql("change"), self.case.role());
        let marker = if self.is_transactional { "" } else { "-- no-transaction\n" };
        let files = folder(&[("1_change.sql", &format!("{marker}{}", inside_of_block(&change).unwrap_or(&change)))]);
        let mut arguments = vec!["migrate", path(&files), "--tool", "sqlx", "--json"];
        // A case may play a framework's migration, with that framework's own history.
        if self.case.sql("setup").contains("schema_version") {
            arguments.extend(["--ignore-history", "schema_version"]);
        }
        arguments.extend(self.flags_of_a_transaction());
        arguments.extend(more_flags);

        // Whoever migrates must be able to make the history table.
        let may_create = format!("SELECT has_schema_privilege('{role}', 'public', 'CREATE')");
        if role == "postgres" || strictly(db, &may_create).await.succeeded().trim() == "t" {
            return self.spawn(db, &arguments).wait().await;
        }
        strictly(db, &format!("GRANT CREATE ON SCHEMA public TO {role}")).await.succeeded();
        let ended = self.spawn(db, &arguments).wait().await;
        strictly(db, &format!("REVOKE CREATE ON SCHEMA public FROM {role}")).await.succeeded();
        ended
    }

    /// Checks the history, and then drops it, since plain DDL has none.
    pub async fn as_file(&self, db: &Db) -> Result<Ended, Failure> {
        let ended = self.migrate(db, &[]).await;
        let mut history = String::new();
        if db.is("to_regclass('_sqlx_migrations') IS NOT NULL").await {
            history = db.text("SELECT string_agg(version || ' ' || success, ', ') FROM _sqlx_migrations").await;
            db.sql("DROP TABLE _sqlx_migrations").await;
        }
        if history != if ended.status == Some(0) { "1 true" } else { "" } {
            let detail = format!("the history is {history:?} after exit status {:?}: {}", ended.status, ended.err);
            return Err(Fault::WrongHistory.because(detail));
        }
        Ok(ended)
    }

    /// Gives the call's end as the exit status that the command would have.
    pub async fn through_sql(&self, db: &Db) -> Ended {
        let monitor = self.spawn(db, &[vec!["monitor"], self.flags_of_the_catalog()].concat());
        monitor.says("monitoring").await;
        // A driver would bring settings of its own, such as a time zone, which the change then runs with.
        let (url, change, options) = (db.url_as(self.case.role()), self.case.sql("change"), self.options());
        let call = format!("CALL recast.apply($change${change}$change$, '{options}')");
        let ended = strictly(db, &format!("\\connect '{url}'\n\\set VERBOSITY verbose\n{call}")).await;
        let Some((_, error)) = ended.err.split_once("ERROR:  ") else { return ended };
        // A refusal has PostgreSQL's code for its cause, or else 0A000, which plain DDL can raise too.
        let is_refusal = match self.case.expectation {
            Expectation::Refusal(_) => true,
            Expectation::Error if !self.case.may_be_refused => false,
            _ => error.starts_with("0A000"),
        };
        Ended { status: Some(if is_refusal { 3 } else { 1 }), out: String::new(), err: error.to_owned() }
    }

    /// The case's flags, as the options of `recast.apply`.
    fn options(&self) -> String {
        let flags = self.case.header("flags").split("--").map(str::trim).filter(|flag| !flag.is_empty());
        let options = flags.map(|flag| match flag.split_once(' ') {
            Some((name, value)) => (name.replace('-', "_"), value.parse().unwrap_or_else(|_| Value::from(value))),
            None => (flag.replace('-', "_"), Value::Bool(true)),
        });
        Value::Object(options.collect::<Map<_, _>>()).to_string()
    }
}

/// The heaviest class of what has run, by the changes that the catalog records.
pub async fn class_of_run(db: &Db) -> &'static str {
    match db.text("SELECT bool_or(kind = 'transform') FROM recast.transforms").await.as_str() {
        "true" => "transform",
        "false" => "online",
        _ => "direct",
    }
}
