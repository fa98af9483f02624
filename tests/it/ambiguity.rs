//! Writes that get no answer, and may have landed or may still land.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pgrecast::lease::{Lease, Mode, Mover, Terms};
use pgrecast::{Client, ErrorKind, Options};

use crate::leases::in_mode;
use crate::support::{Db, Fault, IS_WIDE, Proxy, SMALL_TABLE, WIDEN, until};

const TTL: Duration = Duration::from_secs(4);
/// One late request comes while the server still honours it, and one after.
const FAULTS: [Fault; 5] = [
    Fault::DropRequest,
    Fault::DropReply,
    Fault::Ignore,
    Fault::DeliverLate(Duration::from_millis(200)),
    Fault::DeliverLate(Duration::from_secs(2)),
];

async fn through_proxy(db: &Db) -> (Proxy, Client) {
    let proxy = Proxy::to(&db.url).await;
    let client = Client::connect(&proxy.url).await.unwrap();
    (proxy, client)
}

async fn holders(db: &Db, key: &str) -> String {
    db.text(&format!("SELECT holder FROM recast.locks WHERE key = '{key}'")).await
}

#[tokio::test]
async fn acquire_ends_in_the_truth() {
    let db = Db::new("").await;
    let direct = db.client().await.locks().await.unwrap();
    let try_with = async |fault: Fault| {
        let (key, (proxy, client)) = (format!("{fault:?}"), through_proxy(&db).await);
        let locks = client.locks().await.unwrap();
        proxy.once("try_lock", fault);
        let lease = locks.acquire(&key, &Terms::new().ttl(TTL)).await.unwrap();
        assert_eq!(holders(&db, &key).await, lease.holder().to_string());
        lease.release().await.unwrap();
        proxy.settled().await;
        assert_eq!(holders(&db, &key).await, "", "{fault:?} left a dangling lock");

        let rival = direct.acquire(&key, &Terms::new()).await.unwrap();
        proxy.once("try_lock", fault);
        assert_eq!(locks.acquire(&key, &Terms::new().ttl(TTL)).await.unwrap_err().kind(), ErrorKind::Busy);
        rival.release().await.unwrap();
        assert_eq!((proxy.settled().await, holders(&db, &key).await), (2, String::new()), "{fault:?}");
    };
    futures_util::future::join_all(FAULTS.map(try_with)).await;
}

#[tokio::test]
async fn a_failed_read_back_counts_as_anothers_lock() {
    let db = Db::new("").await;
    let (proxy, client) = through_proxy(&db).await;
    let locks = client.locks().await.unwrap();
    proxy.set_rule(|sql| (sql.contains("try_lock") || sql.contains("FROM recast.locks")).then_some(Fault::DropReply));
    assert_eq!(locks.acquire("job", &Terms::new().ttl(TTL)).await.unwrap_err().kind(), ErrorKind::Busy);
    assert!(db.is("SELECT expires_at = '-infinity' FROM recast.mutex").await);
}

#[tokio::test]
async fn renew_and_release_end_in_the_truth() {
    let db = Db::new("").await;
    let direct = db.client().await.locks().await.unwrap();
    let try_with = async |fault: Fault| {
        let (key, (proxy, client)) = (format!("{fault:?}"), through_proxy(&db).await);
        let lease = client.locks().await.unwrap().acquire(&key, &Terms::new().ttl(TTL)).await.unwrap();
        proxy.once("renew_lock", fault);
        db.until(&format!("SELECT renewed_at > acquired_at + '4 s' FROM recast.locks WHERE key = '{key}'")).await;
        assert!(!lease.is_lost(), "{fault:?}");

        proxy.once("release_lock", fault);
        lease.release().await.unwrap();
        let successor = direct.acquire(&key, &Terms::new()).await.unwrap();
        assert_eq!((proxy.settled().await, holders(&db, &key).await), (2, successor.holder().to_string()), "{fault:?}");
    };
    futures_util::future::join_all(FAULTS.map(try_with)).await;
}

#[tokio::test]
async fn a_holder_that_is_cut_off_stops_before_its_lease_expires() {
    let db = Db::new("").await;
    let (proxy, client) = through_proxy(&db).await;
    let lease = client.locks().await.unwrap().acquire("job", &Terms::new().ttl(TTL)).await.unwrap();
    proxy.set_rule(|_| Some(Fault::Ignore));
    let _successor =
        db.client().await.locks().await.unwrap().acquire("job", &Terms::new().wait(TTL * 10)).await.unwrap();
    assert!(lease.is_lost());
}

#[tokio::test]
async fn a_registration_whose_commit_gets_no_answer_happens_once() {
    for fault in [Fault::DropRequest, Fault::DropReply, Fault::DeliverLate(Duration::from_millis(300))] {
        let db = Db::new(SMALL_TABLE).await;
        let (proxy, client) = through_proxy(&db).await;
        let (mut registering, mut fault) = (false, Some(fault));
        proxy.set_rule(move |sql| {
            registering |= sql.contains("WITH registered");
            fault.take_if(|_| registering && sql == "COMMIT")
        });
        client.apply(WIDEN, &Options::new()).await.unwrap();
        assert_eq!(proxy.settled().await, 1);
        assert!(db.is(&format!("SELECT {IS_WIDE} AND count(*) = 1 FROM recast.transforms")).await);
    }
}

#[tokio::test]
async fn sixteen_contenders_never_hold_at_once_through_faults_and_a_move() {
    let (old, new) = (Db::new("").await, Db::new("").await);
    let proxies = [Proxy::to(&old.url).await, Proxy::to(&new.url).await];
    let mut modes = Vec::new();
    for mode in [Mode::Old, Mode::Dual, Mode::New] {
        modes.push(in_mode(&proxies[0].url, &proxies[1].url, mode).await);
    }
    for (seed, proxy) in proxies.iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        proxy.set_rule(move |sql| {
            (sql.contains("recast.") && random.u8(..100) < 3).then(|| FAULTS[random.usize(..FAULTS.len())])
        });
    }
    let (holder, grants) = (Arc::new(Mutex::new((None::<Arc<Lease>>, 0))), Arc::new(AtomicUsize::new(0)));
    let (wanted, running) =
        (Arc::new([const { AtomicUsize::new(0) }; 16]), Arc::new([const { AtomicUsize::new(0) }; 16]));
    let contend = |me: usize| {
        let (modes, holder, grants, wanted, running) =
            (modes.clone(), holder.clone(), grants.clone(), wanted.clone(), running.clone());
        tokio::spawn(async move {
            while let Some(locks) = modes.get(wanted[me].load(SeqCst)) {
                running[me].store(wanted[me].load(SeqCst), SeqCst);
                let terms = Terms::new().ttl(Duration::from_secs(1)).wait(Duration::from_millis(100));
                let Ok(lease) = locks.acquire("job", &terms).await.map(Arc::new) else { continue };
                {
                    let (previous, token) = &mut *holder.lock().unwrap();
                    if lease.is_lost() {
                        continue;
                    }
                    assert!(previous.replace(lease.clone()).is_none_or(|previous| previous.is_lost()), "two holders");
                    assert!(std::mem::replace(token, lease.token()) < lease.token(), "a token fell");
                }
                grants.fetch_add(1, SeqCst);
                tokio::time::sleep(Duration::from_millis(5)).await;
                holder.lock().unwrap().0.take_if(|current| Arc::ptr_eq(current, &lease));
            }
        })
    };
    let contenders: Vec<_> = (0..16).map(contend).collect();
    let more_grants = async |count: usize| {
        let goal = grants.load(SeqCst) + count;
        until("more grants", async || grants.load(SeqCst) >= goal || contenders.iter().any(|task| task.is_finished()))
            .await;
    };
    for mode in [1, 2] {
        more_grants(10).await;
        for me in 0..16 {
            wanted[me].store(mode, SeqCst);
            more_grants(1).await;
        }
        until("the deploy to end", async || {
            running.iter().all(|current| current.load(SeqCst) == mode)
                || contenders.iter().any(|task| task.is_finished())
        })
        .await;
        if mode == 1 {
            let store = async |db: &Db| db.client().await.lease_store().await.unwrap();
            assert!(
                Mover::new(store(&old).await, store(&new).await)
                    .run(Duration::from_secs(60), |_| {})
                    .await
                    .unwrap()
                    .finished
            );
        }
    }
    more_grants(10).await;
    wanted.iter().for_each(|mode| mode.store(3, SeqCst));
    futures_util::future::try_join_all(contenders).await.unwrap();
    assert!(proxies[0].settled().await > 0 && proxies[1].settled().await > 0);
}
