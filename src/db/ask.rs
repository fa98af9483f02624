//! Queries on the pool that cannot hang, even if their connection is silently dropped.

use std::time::Duration;

/// No lock keeps a query of the pool waiting for more than a second, and none reads much.
pub(crate) const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// Awaits `$query` on a connection of the pool. One that gives no answer is closed, since the pool
/// would wait for that answer too before it used the connection again.
macro_rules! ask {
    ($pool:expr, |$connection:ident| $query:expr) => {
        $crate::db::ask!($pool, $crate::db::ANSWER_LIMIT, |$connection| $query)
    };
    ($pool:expr, $limit:expr, |$connection:ident| $query:expr) => {
        match $pool.acquire().await {
            Err(error) => Err($crate::Error::from(error)),
            Ok(mut pooled) => {
                let $connection = &mut *pooled;
                let answer = tokio::time::timeout($limit, $query).await;
                match answer {
                    Ok(answer) => answer.map_err($crate::Error::from),
                    Err(_) => {
                        drop(pooled.detach());
                        Err($crate::Error::new($crate::ErrorKind::Connection, "the server did not answer in time"))
                    }
                }
            }
        }
    };
}
pub(crate) use ask;
