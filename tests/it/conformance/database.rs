//! Makes, copies and reads the databases of a case.

use url::Url;

use super::case::Case;
use super::drive::strictly;
use super::failure::{Failure, Fault};
use crate::support::{Db, Ended};

pub async fn set_up(case: &Case) -> Result<Db, Failure> {
    let db = Db::new("").await;
    let setup = strictly(&db, &case.sql("setup")).await;
    match setup.status {
        Some(0) => Ok(db),
        _ => Err(Fault::BadCase.because(format!("the setup fails: {}", setup.err))),
    }
}

fn name(db: &Db) -> String {
    Url::parse(&db.url).unwrap().path()[1..].to_owned()
}

/// A template may have no session, so this closes the original's pool for good.
pub async fn copy(original: &Db) -> Db {
    original.pool.close().await;
    // CREATE DATABASE leaves out what ALTER DATABASE … SET has stored.
    let settings = format!(
        "INSERT INTO pg_db_role_setting
         SELECT copy.oid, setrole, setconfig FROM pg_db_role_setting, pg_database original, pg_database copy
         WHERE setdatabase = original.oid AND original.datname = '{}' AND copy.datname = current_database()",
        name(original)
    );
    Db::from_template(&name(original), &settings).await
}

/// Drops a copy at once, since the server's files are in memory and the cases make a thousand copies.
pub async fn discard(copy: Db, neighbour: &Db) {
    copy.pool.close().await;
    strictly(neighbour, &format!("DROP DATABASE {} WITH (FORCE)", name(&copy))).await.succeeded();
}

/// What a script has printed, and the SQLSTATEs of its errors.
pub fn transcript(ended: &Ended) -> String {
    let errors: Vec<&str> = ended.err.lines().filter(|line| line.contains("ERROR")).collect();
    format!("{}{}\nexit status {:?}", ended.out, errors.join("\n"), ended.status)
}

/// The schema, every row but for the `unordered` columns, every sequence's position, and what `probe` prints.
pub async fn state(db: &Db, unordered: &str, probe: &str) -> String {
    let schema = db.dump().await;
    let contents = include_str!("contents.sql");
    let script = format!("\\set unordered '{unordered}'\n{contents}\\set ON_ERROR_STOP off\n{probe}");
    let ended = strictly(db, &script).await;
    assert_eq!(ended.status, Some(0), "{}", ended.err);
    schema + &transcript(&ended)
}
