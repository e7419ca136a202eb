//! The meter, as meter.c has it.

use std::cell::Cell;
use std::sync::Mutex;

const SHORTEST_LAP_NS: i64 = 100_000;
const WARM_UP_NS: i64 = 6_000_000;
const LONG_ROUND: i64 = 1000;

#[derive(Default)]
struct Run {
    count: i64,
    length_ns: i64,
    first: i64,
    began: i64,
    cpu_began: i64,
    total: i64,
}

static RUN: Mutex<Option<Run>> = Mutex::new(None);

thread_local! {
    static LEFT: Cell<i64> = const { Cell::new(0) };
    /// The thread's goal, what it has reported, the length of a lap, and when the last ended.
    static LAPS: Cell<[i64; 4]> = const { Cell::new([0; 4]) };
}

fn clock_ns(id: libc::clockid_t) -> i64 {
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    unsafe { libc::clock_gettime(id, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn cpu_ns() -> i64 {
    clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn report(figures: &[(f64, &str)]) -> ! {
    for (value, unit) in figures {
        println!("{value:.4} {unit}");
    }
    unsafe { libc::_exit(0) }
}

pub fn begin(count: u64, seconds: f64) {
    let mut run = Run::default();
    (run.count, run.length_ns) = (count as i64, (seconds * 1e9) as i64);
    if run.length_ns == 0 {
        (run.cpu_began, run.began) = (cpu_ns(), clock_ns(libc::CLOCK_MONOTONIC));
    }
    *RUN.lock().unwrap() = Some(run);
}

impl Run {
    fn add_lap(&mut self, ops: i64, now: i64) {
        self.total += ops;
        if self.first == 0 {
            self.first = now;
        }
        if self.began == 0 && (now - self.first >= WARM_UP_NS || self.count >= LONG_ROUND) {
            (self.total, self.began, self.cpu_began) = (0, now, cpu_ns());
        } else if self.began != 0 && now - self.began >= self.length_ns {
            let each = |ns| ns as f64 / self.total as f64;
            let cpu = cpu_ns() - self.cpu_began;
            report(&[(each(cpu), "CPU ns"), (each(now - self.began), "ns")]);
        }
    }
}

/// Returns how many operations are left until the next.
#[cold]
fn end_lap(left: i64) -> i64 {
    let [goal, mut reported, mut lap, last] = LAPS.with(Cell::get);
    let (done, now) = (goal - left, clock_ns(libc::CLOCK_MONOTONIC));
    let mut locked = RUN.lock().unwrap();
    let run = locked.as_mut().unwrap();
    if lap == 0 {
        lap = run.count;
    } else if now - last < SHORTEST_LAP_NS {
        lap *= 2;
    }
    if done >= run.count {
        run.add_lap(done - reported, now);
        reported = done;
    }
    let goal = done - done % run.count + lap;
    LAPS.with(|laps| laps.set([goal, reported, lap, now]));
    goal - done
}

pub fn count_ops(n: u64) {
    let left = LEFT.with(Cell::get) - n as i64;
    LEFT.with(|cell| cell.set(if left > 0 { left } else { end_lap(left) }));
}
