//! An overview in words and tables. The colours are taken out again on the way to a pipe.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use tabwriter::TabWriter;

use crate::{
    engine::{RosterShard, RosterWorker, ShardState},
    overview::{DatedEvent, Overview},
    protocol::{Phase, Rescale, ShardCounts, WorkerState, limits},
    resource::ClusterStatus,
};

const GOOD: Style = AnsiColor::Green.on_default();
const BUSY: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const BOLD: Style = Style::new().bold();
const RESCALES: usize = 5;

pub(super) fn clusters(clusters: &[Overview]) -> String {
    table(["NAMESPACE", "NAME", "MODE", "WORKERS", "SHARDS", "FAILURES", "STATUS"], clusters, |it| {
        let ClusterStatus { world_size, shards, failures, .. } = &it.status;
        [
            plain(&it.namespace),
            plain(&it.name),
            format!("{:?}", it.mode),
            if it.has_template { format!("{world_size}/{}", it.wanted_workers) } else { world_size.to_string() },
            cell(shards.map(|it| format!("{}/{}", it.active, it.count))),
            failures.total.to_string(),
            headline(it),
        ]
    })
}

fn headline(Overview { status, headline, .. }: &Overview) -> String {
    let style = match status.phase {
        _ if status.holds("Stalled") => BAD,
        Phase::Running | Phase::Succeeded if !status.holds("Reconciling") => GOOD,
        _ => BUSY,
    };
    paint(style, headline)
}

pub(super) fn status(overview: &Overview) -> String {
    let Overview { name, namespace, mode, status, time, .. } = overview;
    let title = paint(BOLD, format!("{namespace}/{name}"));
    let mut sections = vec![format!("{title} ({mode:?})\n{}\n", headline(overview)), facts(overview)];
    sections.extend((!overview.workers.is_empty()).then(|| workers(overview)));
    let recent = &status.rescales[status.rescales.len().saturating_sub(RESCALES)..];
    let rescale = |Rescale { epoch, kind, from, to, reason, time: then, .. }: &Rescale| {
        [epoch.to_string(), age(*then, *time), format!("{kind:?}"), format!("{from} -> {to}"), plain(reason)]
    };
    sections
        .extend((!recent.is_empty()).then(|| table(["EPOCH", "AGE", "RESCALE", "SIZE", "REASON"], recent, rescale)));
    sections.join("\n")
}

fn facts(Overview { status, min_workers, max_workers, wanted_workers, has_template, time, .. }: &Overview) -> String {
    let ClusterStatus { world_size, failures, .. } = status;
    let mut facts = vec![];
    for trouble in status.troubles() {
        let since = age(trouble.last_transition_time.0, *time);
        facts.push((&*trouble.type_, paint(BAD, format!("{} for {since}: {}", trouble.reason, trouble.message))));
    }
    let idle = status.readiness().filter(|_| !status.holds("Ready"));
    let at_rest = matches!(status.phase, Phase::Succeeded | Phase::Failed | Phase::Suspended);
    let label = if at_rest { "Stopped" } else { "Not ready" };
    facts.extend(idle.map(|it| (label, format!("{} for {}", it.reason, age(it.last_transition_time.0, *time)))));
    let wanted = match has_template {
        true if world_size > wanted_workers => format!(", going down to {wanted_workers}"),
        true => format!(" of {wanted_workers}"),
        false => String::new(),
    };
    facts.push(("Workers", format!("{world_size}{wanted} (from {min_workers} to {max_workers})")));
    facts.extend(status.coordinator.as_ref().map(|it| {
        let term = it.term.map_or("once the last one has let go".into(), |term| format!("in term {term}"));
        ("Coordinator", format!("{} {term}", it.worker))
    }));
    facts.extend(status.shards.map(|counts @ ShardCounts { count, active, failing, .. }| {
        let others = counts.by_state().into_iter().skip(1).chain([("of these failing", failing)]);
        let others: String = others.filter(|it| it.1 > 0).map(|(state, count)| format!(", {count} {state}")).collect();
        ("Shards", format!("{active} of {count} active{others}"))
    }));
    facts.extend(status.permits.map(|permits| {
        let left = permits.remaining.map(|left| format!(", {left} left")).unwrap_or_default();
        ("Permits", format!("{} in the last 24 hours{left}", permits.used))
    }));
    let progress = status.progress.clone().unwrap_or_default();
    let goodput =
        progress.goodput_percent.map(|it| format!(", with {it}% of the time in new steps")).unwrap_or_default();
    facts.extend(progress.step.map(|step| ("Step", format!("{step}{goodput}"))));
    facts.extend(progress.slowest.map(|it| ("Slow rank", plain(format!("{} on {}", it.rank, it.worker)))));
    facts.extend(progress.cold_start.map(|why| ("Cold start", plain(why))));
    facts.push(("Failures", format!("{} in a row, {} in all", failures.consecutive, failures.total)));
    facts.extend(
        failures.last.as_ref().map(|it| ("Last failure", format!("{} ago, {}", age(it.time, *time), plain(it)))),
    );
    let avoided = status.avoided_nodes.iter();
    facts
        .extend(avoided.map(|it| {
            ("Avoided node", plain(format!("{} for {} more: {}", it.name, age(*time, it.until), it.reason)))
        }));
    aligned(facts.into_iter().map(|(label, fact)| format!("{label}:\t{fact}")))
}

/// Of a large cluster, the front of the line and those that are not simply at work.
fn workers(overview: &Overview) -> String {
    let is_telling = |it: &&RosterWorker| it.position.is_some_and(|it| it <= 8) || it.state != WorkerState::Active;
    let few = overview.workers.len() <= limits::LISTED_NAMES;
    let shown: Vec<_> = overview.workers.iter().filter(|it| few || is_telling(it)).take(limits::LISTED_NAMES).collect();
    let row = |worker: &&RosterWorker| {
        let style = match worker.state {
            WorkerState::Active => GOOD,
            WorkerState::Failed => BAD,
            _ => BUSY,
        };
        [
            cell(worker.position),
            plain(&worker.name),
            plain(&worker.pod),
            paint(style, format!("{:?}", worker.state)),
            cell(worker.rank),
            cell(Some(worker.shards).filter(|_| !overview.shards.is_empty())),
            cell(worker.vitals.cpu_percent.map(|it| format!("{it:.0}%"))),
            cell(worker.vitals.latency_milliseconds.map(|it| format!("{it:.0}ms"))),
            cell(worker.vitals.step),
            cell(worker.joined_at.map(|it| age(it, overview.time))),
        ]
    };
    let heads = ["LINE", "WORKER", "POD", "STATE", "RANK", "SHARDS", "CPU", "LATENCY", "STEP", "AGE"];
    match overview.workers.len() - shown.len() {
        0 => table(heads, &shown, row),
        more => format!("{}and {more} more, which -o yaml lists\n", table(heads, &shown, row)),
    }
}

pub(super) fn shards(shards: &[RosterShard], now: Timestamp) -> String {
    let ago = |then| format!("{} ago", age(then, now));
    table(
        [
            "SHARD",
            "NAME",
            "STATE",
            "WORKER",
            "POD",
            "MOVING TO",
            "STANDBY",
            "TOKEN",
            "CHECKPOINT",
            "SAVED",
            "RESTARTS",
            "FAILED ATTEMPTS",
            "LAST MOVE",
            "LAST FAILURE",
        ],
        shards,
        |it| {
            let style = match it.state {
                ShardState::Active | ShardState::Succeeded => GOOD,
                ShardState::Starting | ShardState::Moving | ShardState::Paused => BUSY,
                ShardState::Unowned | ShardState::Failed => BAD,
            };
            [
                it.shard.to_string(),
                cell(it.name.as_ref()),
                paint(style, format!("{:?}", it.state)),
                cell(it.worker.as_ref()),
                cell(it.pod.as_ref()),
                cell(it.to.as_ref()),
                cell(it.standby.as_ref()),
                cell(it.token),
                cell(it.checkpoint_bytes.map(|bytes| format!("{bytes}B"))),
                cell(it.checkpoint_time.map(ago)),
                cell(Some(it.restarts).filter(|it| *it > 0)),
                cell(Some(it.attempts).filter(|it| *it > 0)),
                cell(it.last_move.as_ref().map(|it| format!("{}, from {}", ago(it.time), it.from))),
                cell(it.last_failure.as_ref().map(|it| format!("{}, {}", ago(it.time), it.message))),
            ]
        },
    )
}

/// The widths are fixed, so that lines that come later stand under the same heads.
pub(super) fn events(events: &[DatedEvent], with_heads: bool) -> String {
    let heads = with_heads.then(|| format!("{:22}{:9}{:20}MESSAGE\n", "TIME", "TYPE", "REASON"));
    let line = |DatedEvent { time, severity, reason, message }: &DatedEvent| {
        let severity = paint(if severity == "Warning" { BAD } else { Style::new() }, format!("{severity:7}"));
        format!("{time:.0}  {severity}  {:18}  {}\n", plain(reason), plain(message))
    };
    heads.into_iter().chain(events.iter().map(line)).collect()
}

/// Says something on standard error, which nobody may be reading.
pub(super) fn note(what: impl Display) {
    let _ = writeln!(anstream::stderr(), "{}", paint(BUSY, what));
}

/// Workers' own words reach this terminal, and must not control it.
pub(super) fn plain(text: impl Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

const EMPTY: &str = "-";

fn cell(value: Option<impl Display>) -> String {
    value.map_or(EMPTY.into(), plain)
}

/// Leaves out the columns that are empty.
fn table<T, const N: usize>(heads: [&str; N], items: &[T], row: impl Fn(&T) -> [String; N]) -> String {
    let rows: Vec<_> = items.iter().map(row).collect();
    let used: Vec<_> = (0..N).filter(|column| rows.iter().any(|row| row[*column] != EMPTY)).collect();
    let line = |row: [String; N]| used.iter().map(|column| &*row[*column]).collect::<Vec<_>>().join("\t");
    aligned([heads.map(String::from)].into_iter().chain(rows).map(line))
}

fn aligned(mut lines: impl Iterator<Item = String>) -> String {
    let mut writer = TabWriter::new(Vec::new()).ansi(true);
    lines.try_for_each(|line| writeln!(writer, "{line}")).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&writer.into_inner().expect("writing to memory cannot fail")).into()
}

/// As kubectl tells it.
fn age(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
