//! The shapes of what requests share: context, leases, reader-writer locks and broadcasts.

use crate::{meter::count_ops, on_second_thread};
use std::future::Future;
use std::hint::black_box;
use tokio::sync::{broadcast, RwLock, Semaphore};

const UNITS: usize = 4;
const CAPACITY: u64 = 64;
const HALF: u64 = CAPACITY / 2;

async fn on_each_thread<F: Future<Output = ()> + Send + 'static>(threads: u64, body: fn() -> F) {
    (1..threads).for_each(|_| on_second_thread(body()));
    body().await
}

pub async fn context() {
    tokio::task_local! {
        static OUTER: u64;
        static INNER: u64;
    }
    let reader = async {
        while black_box(&OUTER).get() == 1 {
            count_ops(1);
        }
    };
    OUTER.scope(1, INNER.scope(2, reader)).await
}

/// Tokio has no pool. The usual ones are a semaphore and a locked list.
pub async fn lease(threads: u64) {
    static PERMITS: Semaphore = Semaphore::const_new(UNITS);
    static IDLE: std::sync::Mutex<Vec<Box<u64>>> = std::sync::Mutex::new(Vec::new());
    let user = || async {
        loop {
            let _permit = match PERMITS.try_acquire() {
                Ok(permit) => permit,
                Err(_) => PERMITS.acquire().await.unwrap(),
            };
            let mut item = IDLE.lock().unwrap().pop().unwrap_or_default();
            *item += 1;
            IDLE.lock().unwrap().push(item);
            count_ops(1);
        }
    };
    on_each_thread(threads, user).await
}

pub async fn read_lock(threads: u64) {
    static LOCK: RwLock<()> = RwLock::const_new(());
    let reader = || async {
        loop {
            if LOCK.try_read().is_err() {
                drop(LOCK.read().await);
            }
            count_ops(1);
        }
    };
    on_each_thread(threads, reader).await
}

/// Tokio's broadcast never holds its sender back, so subscribers report each half of the ring that
/// they have received.
fn done_with_half(message: u64) -> &'static Semaphore {
    static HALVES: [Semaphore; 2] = [Semaphore::const_new(0), Semaphore::const_new(0)];
    &HALVES[(message / HALF % 2) as usize]
}

async fn subscribe(receivers: Vec<broadcast::Receiver<u64>>) {
    for mut receiver in receivers {
        tokio::spawn(async move {
            for expected in 0.. {
                match receiver.try_recv() {
                    Ok(item) => assert_eq!(item, expected),
                    Err(_) => assert_eq!(receiver.recv().await, Ok(expected)),
                }
                if expected % HALF == HALF - 1 {
                    done_with_half(expected).add_permits(1);
                }
            }
        });
    }
}

pub async fn broadcast(count: u64) {
    let (sender, _) = broadcast::channel(CAPACITY as usize);
    let half = || subscribe((0..count / 2).map(|_| sender.subscribe()).collect());
    on_second_thread(half());
    half().await;
    for next in 0u64.. {
        if next >= CAPACITY && next % HALF == 0 {
            let reports = done_with_half(next).acquire_many(count as u32);
            reports.await.unwrap().forget();
        }
        sender.send(next).unwrap();
        count_ops(count);
    }
}
